"""Where a buffer lives, what it is for, and what may be done to it. The bits are today's."""

from enum import IntFlag


class MemoryType(IntFlag):
    """Whether a buffer's memory is local to the host or the device, and which can access it."""

    OPTIMAL = 0x01
    HOST_VISIBLE = 0x02
    HOST_COHERENT = 0x04
    HOST_CACHED = 0x08
    DEVICE_VISIBLE = 0x10
    DEVICE_LOCAL = 0x30
    HOST_LOCAL = 0x46


class BufferUsage(IntFlag):
    """The operations that a buffer was allocated for."""

    TRANSFER_SOURCE = 0x1
    TRANSFER_TARGET = 0x2
    TRANSFER = 0x3
    DISPATCH_INDIRECT_PARAMS = 0x100
    DISPATCH_UNIFORM_READ = 0x200
    DISPATCH_STORAGE_READ = 0x400
    DISPATCH_STORAGE_WRITE = 0x800
    DISPATCH_STORAGE = 0xC00
    DISPATCH_IMAGE_READ = 0x1000
    DISPATCH_IMAGE_WRITE = 0x2000
    DISPATCH_IMAGE = 0x3000
    SHARING_EXPORT = 0x1_0000
    SHARING_REPLICATE = 0x2_0000
    SHARING_CONCURRENT = 0x4_0000
    SHARING_IMMUTABLE = 0x8_0000
    MAPPING_SCOPED = 0x100_0000
    MAPPING_PERSISTENT = 0x200_0000
    MAPPING_OPTIONAL = 0x400_0000
    MAPPING_ACCESS_RANDOM = 0x800_0000
    MAPPING_ACCESS_SEQUENTIAL_WRITE = 0x1000_0000
    MAPPING = 0x900_0000


class MemoryAccess(IntFlag):
    """Whether a buffer may be read and written."""

    READ = 1
    WRITE = 2
    ALL = 3


def flag_names(flags: IntFlag) -> str:
    """`HOST_LOCAL|DEVICE_VISIBLE`: the fewest names that cover the bits."""
    members = type(flags).__members__.items()
    held = {name: int(bits) for name, bits in members if flags & bits == bits}
    widest = [
        name
        for name, bits in held.items()
        if not any(other != bits and other & bits == bits for other in held.values())
    ]
    return "|".join(widest) or "NONE"
