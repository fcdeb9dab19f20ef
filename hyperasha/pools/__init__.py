"""Where objectives run. `base` has the interface; each other module has one pool or one part."""
