# Adds one of three back ends to reel: the real one, the same sources on the emulator, or none.

function(reel_set_nvcc_flags target)
  # CMake 3.25 turns CUDA_STANDARD 20 into C++17 without a word, so the flag is passed by hand.
  set(flags -std=c++20 --expt-relaxed-constexpr -Xfatbin=-compress-all)
  if(REEL_WARNINGS_AS_ERRORS)
    list(APPEND flags -Werror=all-warnings -Xptxas=--warn-on-spills,--warning-as-error)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
endfunction()

file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS core/*.cu kernels/*.cu)

if(NOT REEL_HAS_CUDA)
  # What the .cu files define for the layers gets an empty definition, which no Device can reach.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${gpu_sources})
  set(stubs "")
  file(GLOB headers kernels/*/*/*.h)
  list(FILTER headers EXCLUDE REGEX "/(cpu|gpu)[^/]*$|-inl[.]h$|/support/")
  foreach(header IN LISTS headers ITEMS core/launch/copy_kernel.h)
    string(APPEND stubs "#include \"${header}\"\n")
  endforeach()
  string(APPEND stubs "namespace reel::detail {\n")
  foreach(source IN LISTS gpu_sources)
    file(READ ${source} text)
    string(REGEX MATCHALL "\n[A-Za-z:*]+ [A-Za-z]+::(cuda|[a-z_]+_on_gpu)\\([^{]*" heads "${text}")
    foreach(head IN LISTS heads)
      string(APPEND stubs "${head}{ REEL_UNREACHABLE(); }")
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT without_cuda.cpp CONTENT "${stubs}\n}\n")
  reel_add_objects(reel_cuda core/cuda/absent.cpp ${PROJECT_BINARY_DIR}/without_cuda.cpp)
  target_compile_options(reel_cuda PRIVATE -Wno-unused-parameter)
  return()
endif()

reel_unite_by_folder(gpu_sources)
file(GLOB host_sources CONFIGURE_DEPENDS core/cuda/*.cpp)
list(FILTER host_sources EXCLUDE REGEX "/(absent|libraries)[.]cpp$")
reel_unite_by_folder(host_sources)
include(cmake/Preamble.cmake)
reel_add_objects(reel_cuda ${host_sources} ${gpu_sources} ${PROJECT_BINARY_DIR}/preamble.cpp)
target_include_directories(reel_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
if(REEL_EMULATE_CUDA)
  # The runtime's functions stay undefined in the library; each program links the emulator's.
  add_subdirectory(tests/emulator)
  reel_emulate_kernels(${gpu_sources})
  target_link_libraries(reel PRIVATE reel_emulator)
  return()
endif()

reel_set_nvcc_flags(reel_cuda)
# A map must round as it does within a fused program.
list(FILTER gpu_sources INCLUDE REGEX "kernels.array.[^/]*(/cuda)?[.]cu$")
set_source_files_properties(${gpu_sources} PROPERTIES COMPILE_OPTIONS --fmad=false)
target_sources(reel_cuda PRIVATE core/cuda/libraries.cpp)
set_source_files_properties(core/cuda/libraries.cpp PROPERTIES
  COMPILE_DEFINITIONS REEL_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
target_link_libraries(reel PRIVATE CUDA::cudart_static)
