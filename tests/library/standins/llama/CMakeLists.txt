cmake_minimum_required(VERSION 3.16)
project(stand-in NONE)
include(expect.cmake)
expect_sycl()
expect(GGML_SYCL=ON SYCL_COMPILER=ON DNNL_GPU_VENDOR=INTEL
       TBB_DIR=$ENV{TBBROOT}/lib/cmake/tbb DNNL_DIR=$ENV{DNNLROOT}/lib/cmake/dnnl MKL_DIR=$ENV{MKLROOT}/lib/cmake/mkl)
program(llama-bench llama-bench bin/llama-bench)
