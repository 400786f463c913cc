# FLAGS: -fsycl -fsycl-targets=spir64 -fsycl-device-only -fsyntax-only
# FLAGS: -fsycl -fsycl-targets=spir64 -fsycl-device-only -fsyntax-only -DSUBMIT
