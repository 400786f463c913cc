cmake_minimum_required(VERSION 3.16)
project(stand-in NONE)
include(expect.cmake)
expect(UMF_BUILD_SHARED_LIBRARY=ON UMF_BUILD_BENCHMARKS=ON UMF_BUILD_BENCHMARKS_MT=ON UMF_BUILD_LIBUMF_POOL_JEMALLOC=ON
       UMF_BUILD_LEVEL_ZERO_PROVIDER=ON UMF_BUILD_CUDA_PROVIDER=ON UMF_BUILD_TESTS=OFF UMF_BUILD_EXAMPLES=OFF
       UMF_FORMAT_CODE_STYLE=OFF UMF_DEVELOPER_MODE=OFF)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
add_custom_target(proxy ALL COMMAND cc -shared -x c /dev/null -o lib/libumf_proxy.so)
program(umf-benchmark umf-benchmark benchmark/umf-benchmark)
