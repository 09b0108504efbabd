"""Running the core: sizes, devices, compiled programs and the driver."""
