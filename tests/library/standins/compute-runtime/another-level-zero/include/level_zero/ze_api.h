// The host's own headers, which the driver must not be built with.
