# FLAGS: -fsycl -fsycl-targets=spir64
# FLAGS: -fsycl -fsycl-targets=spir64 -fsycl-device-only -fsyntax-only
