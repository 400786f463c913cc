cmake_minimum_required(VERSION 3.16)
project(stand-in NONE)
include(expect.cmake)
expect_sycl()
expect(SYCL_IMPL=dpcpp)
if(CMAKE_CXX_FLAGS AND NOT CMAKE_CXX_FLAGS MATCHES
   "^-fsycl -fsycl-targets=(nvptx64-nvidia-cuda|amdgcn-amd-amdhsa -Xsycl-target-backend --offload-arch=gfx90a)$")
  message(FATAL_ERROR "unexpected flags: ${CMAKE_CXX_FLAGS}")
endif()
expect_text(pattern/reduction.cpp "out.i. = static_cast<T>.i % 2.;.*double>.i % 2.;.*end.., 0.0, std::plus")
foreach(name 2mm 3mm atax atomic_reduction bicg dag_task_throughput_independent dag_task_throughput_sequential gemm host_device_bandwidth
        kmeans local_mem mol_dyn reduction scalar_prod segmentedreduction sf usm_allocation_latency vec_add)
  program(${name} program ${name})
endforeach()
