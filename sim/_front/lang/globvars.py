"""Settings that a kernel file may assign. They are read at each launch that names no device."""

# A device name, or None for the default of the kernel's language.
device_type: str | None = None
# How many cube cores to launch, or None for all.
core_num: int | None = None
