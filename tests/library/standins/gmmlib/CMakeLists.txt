cmake_minimum_required(VERSION 3.16)
project(stand-in NONE)
include(expect.cmake)
install(FILES CMakeLists.txt DESTINATION ${CMAKE_INSTALL_LIBDIR} RENAME libigdgmm.so)
