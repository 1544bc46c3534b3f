cmake_minimum_required(VERSION 3.25)
project(
  reel
  VERSION 0.1.0
  DESCRIPTION "Tensors, autograd and recorded training steps for signal processing"
  LANGUAGES CXX)

set(REEL_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO (if nvcc is found), ON or OFF")
set_property(CACHE REEL_CUDA PROPERTY STRINGS AUTO ON OFF)
option(REEL_EMULATE_CUDA "For tests only: run the CUDA back end on the emulator" OFF)
option(REEL_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(REEL_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(REEL_WARNINGS_AS_ERRORS "Fail on compiler warnings and on register spills" OFF)
set(REEL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
  find_program(REEL_CCACHE ccache)
  if(REEL_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${REEL_CCACHE})
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${REEL_CCACHE})
  endif()
endif()

include(cmake/Cuda.cmake)
include(cmake/Layers.cmake)

find_package(Threads REQUIRED)
find_package(TBB REQUIRED CONFIG)
find_package(hwy REQUIRED CONFIG)

add_library(reel)
add_library(reel::reel ALIAS reel)
target_compile_features(reel PUBLIC cxx_std_20)
target_link_libraries(reel PRIVATE Threads::Threads TBB::tbb hwy::hwy)
set_target_properties(reel PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

reel_add_layer(core)
reel_add_layer(kernels)
reel_add_layer(autograd)
reel_add_layer(ops)
reel_add_cuda_back_end()

if(NOT REEL_EMULATE_CUDA)
  include(cmake/Install.cmake)
endif()
if(REEL_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(REEL_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()

message(STATUS "reel ${PROJECT_VERSION}: CUDA ${REEL_CUDA_SUMMARY}")
