# Copied into every stand-in. A stand-in builds only if it is configured as the real project must be.
function(expect)
  foreach(pair ${ARGN})
    string(REGEX MATCH "^([^=]+)=(.*)$" _ "${pair}")
    if(NOT "${${CMAKE_MATCH_1}}" STREQUAL "${CMAKE_MATCH_2}")
      message(FATAL_ERROR "expected ${pair}, not '${${CMAKE_MATCH_1}}'")
    endif()
  endforeach()
endfunction()

function(expect_files)
  foreach(file ${ARGN})
    if(NOT EXISTS "${file}")
      message(FATAL_ERROR "expected the file ${file}")
    endif()
  endforeach()
endfunction()

function(expect_text file pattern)
  file(READ "${file}" text)
  if(NOT text MATCHES "${pattern}")
    message(FATAL_ERROR "expected ${pattern} in ${file}")
  endif()
endfunction()

function(expect_sycl)
  execute_process(COMMAND $ENV{CXX} --version OUTPUT_VARIABLE version)
  if(NOT version MATCHES "DPC")
    message(FATAL_ERROR "CXX is no SYCL compiler")
  endif()
endfunction()

# The target NAME, which "compiles" SCRIPT into PATH.
function(program name script path)
  add_custom_target(${name} ALL COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_SOURCE_DIR}/${script} ${CMAKE_BINARY_DIR}/${path})
endfunction()

expect(CMAKE_BUILD_TYPE=Release)
