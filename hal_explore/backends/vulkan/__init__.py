"""The Vulkan back end: kernels become SPIR-V, which a Vulkan driver runs."""
