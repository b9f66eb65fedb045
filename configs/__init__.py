"""One TOML file per chip. `ascendsim.load_device` reads them."""
