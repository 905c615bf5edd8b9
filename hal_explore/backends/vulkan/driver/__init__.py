"""Devices, memory and command buffers, through Vulkan's C interface. Nothing here knows xDSL."""
