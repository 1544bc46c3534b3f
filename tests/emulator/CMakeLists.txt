# Runs CUDA source on the CPU, for tests. docs/cuda.md says what that proves.

find_package(Boost REQUIRED CONFIG COMPONENTS context)

add_library(reel_emulator STATIC cublas.cpp cufft.cpp libraries.cpp memory.cpp runtime.cpp threads.cpp trace.cpp)
reel_set_flags(reel_emulator)
target_include_directories(reel_emulator PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(reel_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(reel_emulator PRIVATE Boost::context)
target_link_options(reel_emulator INTERFACE -fsanitize=alignment)

# Hands unchanged .cu files to the host compiler. UBSan stands in for the GPU's alignment fault.
function(reel_emulate_kernels)
  set(flags -include${PROJECT_SOURCE_DIR}/tests/emulator/device.h -O1 -fno-strict-aliasing
            -fsanitize=alignment -fno-sanitize-recover=alignment)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU") # for trace.cpp
    list(APPEND flags -fsanitize=thread --param=tsan-instrument-func-entry-exit=0)
  endif()
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${flags}")
endfunction()
