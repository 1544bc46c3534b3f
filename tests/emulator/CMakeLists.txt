# Runs CUDA source on the CPU, for tests. docs/cuda.md says what that proves.

find_package(Boost REQUIRED CONFIG COMPONENTS context)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "nccl[.]cpp$")
reel_unite_by_folder(sources)
add_library(reel_emulator STATIC ${sources})
reel_set_flags(reel_emulator)
set_target_properties(reel_emulator PROPERTIES POSITION_INDEPENDENT_CODE ON) # for the plug-in
target_include_directories(reel_emulator PUBLIC ${PROJECT_SOURCE_DIR} PRIVATE ${PROJECT_SOURCE_DIR}/core/include)
target_include_directories(reel_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(reel_emulator PRIVATE Boost::context)
# Generated kernels are loaded later, and find the emulator in the program.
target_link_options(reel_emulator INTERFACE -fsanitize=alignment -rdynamic)

# UBSan stands in for the GPU's alignment fault.
set(flags -O1 -fno-strict-aliasing -fsanitize=alignment -fno-sanitize-recover=alignment)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU") # for trace.cpp
  list(APPEND flags -fsanitize=thread --param=tsan-instrument-func-entry-exit=0)
endif()
set(REEL_EMULATED_FLAGS ${flags} PARENT_SCOPE)

list(JOIN flags " " line)
string(APPEND line " -std=c++20 -ffp-contract=off -fno-math-errno -fvisibility=hidden -fPIC -shared -nostdinc"
       " -nostdlib -include '${CMAKE_CURRENT_SOURCE_DIR}/nvrtc_builtins.h'")
target_compile_definitions(reel_emulator PRIVATE
  "COMPILE_KERNEL=\"${CMAKE_CXX_COMPILER} ${line}\"" "KERNEL_CACHE=\"${CMAKE_CURRENT_BINARY_DIR}/kernels\"")

# Hands unchanged .cu files to the host compiler.
function(reel_emulate_kernels)
  set(flags -include${PROJECT_SOURCE_DIR}/tests/emulator/device.h ${REEL_EMULATED_FLAGS})
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${flags}")
endfunction()
