# Each layer is an object library that is folded into the one target, reel. Objects that do not
# depend on the CUDA back end get the same flags with and without it, so ccache builds them once.

function(reel_set_flags target)
  # Optional operands may be left out of a launch, and leaving out any other does not compile.
  set(host_flags -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
  list(APPEND host_flags $<$<CXX_COMPILER_ID:Clang>:-Wno-missing-braces>)
  if(REEL_WARNINGS_AS_ERRORS)
    list(APPEND host_flags -Werror)
  endif()
  if(REEL_SANITIZE)
    list(APPEND host_flags -fsanitize=${REEL_SANITIZE} -fno-sanitize-recover=all)
    target_link_options(${target} PRIVATE -fsanitize=${REEL_SANITIZE})
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${host_flags}>")
  target_compile_features(${target} PRIVATE cxx_std_20)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF UNITY_BUILD ${REEL_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
endfunction()

# Parsing headers takes longer than most sources, so those of each of a layer's folders are compiled
# as one. A source that Highway compiles once for each instruction set stays on its own.
function(reel_unite_by_folder)
  foreach(source IN LISTS ARGN)
    file(STRINGS ${source} includes_itself REGEX "define HWY_TARGET_INCLUDE")
    file(RELATIVE_PATH path ${CMAKE_CURRENT_SOURCE_DIR} ${source})
    if(NOT includes_itself AND path MATCHES "^([a-z_]+)/(([a-z_]+)/)?")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${CMAKE_MATCH_1}_${CMAKE_MATCH_3})
    endif()
  endforeach()
endfunction()

function(reel_add_objects target)
  add_library(${target} OBJECT ${ARGN})
  reel_set_flags(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} core/include autograd/include ops/include)
  # No contraction: an element's result must not depend on whether a vector or a tail computed it.
  set(flags -ffp-contract=off -fno-math-errno -fno-trapping-math -fno-semantic-interposition)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
  target_sources(reel PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

function(reel_add_layer layer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/core/cuda/[^/]*$|/without_cuda[.]cpp$")
  reel_unite_by_folder(${sources})
  reel_add_objects(reel_${layer} ${sources})
  target_link_libraries(reel_${layer} PRIVATE TBB::tbb hwy::hwy)
  if(layer STREQUAL "kernels")
    target_compile_options(reel_${layer} PRIVATE ${REEL_TARGET_FLAGS})
  elseif(REEL_HAS_CUDA)
    target_compile_definitions(reel_${layer} PRIVATE REEL_WITH_CUDA)
  endif()
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${layer}/include/*.h)
  if(headers)
    target_sources(reel PUBLIC FILE_SET HEADERS BASE_DIRS ${layer}/include FILES ${headers})
  endif()
endfunction()

function(reel_add_cuda_back_end)
  if(REEL_SANITIZE)
    target_link_options(reel PUBLIC -fsanitize=${REEL_SANITIZE})
  endif()
  if(NOT REEL_HAS_CUDA)
    reel_add_objects(reel_cuda core/cuda/absent.cpp kernels/linear/without_cuda.cpp)
    return()
  endif()

  file(GLOB_RECURSE kernels CONFIGURE_DEPENDS core/*.cu kernels/*.cu)
  reel_add_objects(reel_cuda core/cuda/faults.cpp core/cuda/runtime.cpp core/cuda/streams.cpp ${kernels})
  target_include_directories(reel_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  if(REEL_EMULATE_CUDA)
    # The runtime's functions stay undefined in the library; each program links the emulator's.
    add_subdirectory(tests/emulator)
    reel_emulate_kernels(${kernels})
    target_link_libraries(reel INTERFACE reel_emulator)
  else()
    reel_set_nvcc_flags(reel_cuda)
    # A map must round as it does within a fused program.
    set_source_files_properties(kernels/array/map/cuda.cu kernels/array/fused/cuda.cu
                                PROPERTIES COMPILE_OPTIONS --fmad=false)
    target_sources(reel_cuda PRIVATE core/cuda/libraries.cpp)
    set_source_files_properties(core/cuda/libraries.cpp PROPERTIES
      COMPILE_DEFINITIONS REEL_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
    target_link_libraries(reel PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
  endif()
endfunction()

function(reel_set_nvcc_flags target)
  # CMake 3.25 turns CUDA_STANDARD 20 into C++17 without a word, so the flag is passed by hand.
  set(flags -std=c++20 --expt-relaxed-constexpr -Xfatbin=-compress-all)
  if(REEL_WARNINGS_AS_ERRORS)
    list(APPEND flags -Werror=all-warnings -Xptxas=--warn-on-spills,--warning-as-error)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
endfunction()
