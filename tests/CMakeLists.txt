find_package(Eigen3 REQUIRED CONFIG)
find_package(GTest REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# Tests spend their time in the library, and their own optimisation would double the build's.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

function(reel_add_test_program name)
  add_executable(${name} ${ARGN})
  reel_set_flags(${name})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE reel::reel GTest::gtest_main hwy::hwy)
endfunction()

# Adds the tests of reel_tests that match `filter`, in two halves that can run side by side.
function(reel_add_suite name filter)
  foreach(half 0 1)
    add_test(NAME ${name}_${half} COMMAND reel_tests --gtest_filter=${filter} --gtest_brief=1)
    set_tests_properties(${name}_${half} PROPERTIES
      ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${half};REEL_CUDA_CACHE=${CMAKE_CURRENT_BINARY_DIR}/kernels;${ARGN}"
      SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests.\n. +SKIPPED . [0-9]+ tests.\n$")
  endforeach()
endfunction()

# The scripts' programs take the best device, which must not be the emulator unless they say so.
function(reel_add_script name script)
  add_test(NAME ${name} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/scripts/${script}.py ${ARGN})
  if(REEL_EMULATE_CUDA)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT REEL_DEVICE=cpu)
  endif()
endfunction()

# What differs from build to build stays in this one source, so that ccache can share the others.
add_library(reel_test_support OBJECT support/testing.cpp this_build.cpp)
reel_set_flags(reel_test_support)
target_include_directories(reel_test_support PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(reel_test_support PRIVATE reel::reel GTest::gtest hwy::hwy)
set_source_files_properties(this_build.cpp PROPERTIES
  COMPILE_OPTIONS "${REEL_TARGET_FLAGS}"
  COMPILE_DEFINITIONS "HAS_CUDA=$<BOOL:${REEL_HAS_CUDA}>;IS_EMULATED=$<BOOL:${REEL_EMULATE_CUDA}>")

if(REEL_SANITIZE STREQUAL "thread")
  reel_add_test_program(reel_tests autograd/threads_test.cpp $<TARGET_OBJECTS:reel_test_support>)
  target_compile_definitions(reel_tests PRIVATE REEL_TEST_THREAD_SANITIZED)
  reel_add_suite(threads "-*cuda")
  return()
endif()

file(GLOB_RECURSE suites CONFIGURE_DEPENDS autograd/*.cpp core/*.cpp ops/*.cpp support/*.cpp)
list(FILTER suites EXCLUDE REGEX "fuzz_readers|support/testing")
reel_unite_by_folder(suites)
reel_add_test_program(reel_tests ${suites} $<TARGET_OBJECTS:reel_test_support>)
target_precompile_headers(reel_tests PRIVATE support/testing.h <random>)
if(REEL_HAS_CUDA)
  target_sources(reel_tests PRIVATE cuda/cubins_test.cpp cuda/generated_test.cpp cuda/launch_plans_test.cpp)
endif()
if(REEL_SANITIZE)
  target_compile_definitions(reel_tests PRIVATE REEL_TEST_SANITIZED)
endif()
if(TARGET reel::audio)
  target_sources(reel_tests PRIVATE audio/audio_test.cpp)
  target_link_libraries(reel_tests PRIVATE reel::audio)
endif()
target_link_libraries(reel_tests PRIVATE Eigen3::Eigen)
target_include_directories(reel_tests SYSTEM PRIVATE ${REEL_DLPACK_INCLUDE})

# Embedded, so that the tests also run from the GPU bundle.
file(GLOB_RECURSE fixtures CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/fixtures fixtures/*)
list(FILTER fixtures EXCLUDE REGEX "[.]pyc?$")
set(embedded "")
foreach(name IN LISTS fixtures)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS fixtures/${name})
  file(SIZE ${CMAKE_CURRENT_SOURCE_DIR}/fixtures/${name} size)
  # A string literal may hold 65,536 characters.
  foreach(offset RANGE 0 ${size} 32000)
    file(READ fixtures/${name} hex OFFSET ${offset} LIMIT 32000 HEX)
    string(APPEND embedded "add(\"${name}\", \"${hex}\");\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT fixtures.inc CONTENT "@embedded@" @ONLY)
target_include_directories(reel_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

reel_add_suite(cpu "-*cuda:Emulated*")
add_test(NAME fresh_process COMMAND reel_tests --gtest_filter=Graphs.HoldAFilter*)
if(REEL_SANITIZE)
  return()
endif()

reel_add_script(source_tree source_tree_test)
reel_add_script(gpu_bundle gpu_bundle_test)
reel_add_script(machine_code machine_code_test $<TARGET_FILE:reel>)
if(REEL_BUILD_EXAMPLES)
  reel_add_script(fit_eq fit_eq_test $<TARGET_FILE:fit_eq>)
  reel_add_script(examples examples_test $<TARGET_FILE_DIR:fit_eq>)
  reel_add_script(amp amp_test $<TARGET_FILE_DIR:fit_eq>)
endif()
if(TARGET reel::distributed AND REEL_BUILD_EXAMPLES)
  reel_add_test_program(reel_world_tests distributed/world_test.cpp $<TARGET_OBJECTS:reel_test_support>)
  reel_add_test_program(reel_world_scenarios distributed/scenarios.cpp)
  target_link_libraries(reel_world_tests PRIVATE reel::distributed)
  target_link_libraries(reel_world_scenarios PRIVATE reel::distributed)
  reel_add_script(distributed distributed_test cpu ${MPIEXEC_EXECUTABLE} ${PROJECT_BINARY_DIR})
  if(REEL_EMULATE_CUDA)
    reel_add_script(emulated_ranks distributed_test cuda ${MPIEXEC_EXECUTABLE} ${PROJECT_BINARY_DIR})
  endif()
endif()

set(probes cuda/contract_test.cu cuda/embedding_test.cu cuda/libraries_test.cu)
if(REEL_EMULATE_CUDA)
  target_sources(reel_tests PRIVATE cuda/emulated_library_test.cpp)
  set_source_files_properties(cuda/generated_test.cpp cuda/launch_plans_test.cpp distributed/world_test.cpp
                              PROPERTIES COMPILE_DEFINITIONS REEL_TEST_EMULATED)
  # Without the cache, every tensor is freshly poisoned and has guards at its very ends. With it,
  # no cudaFree waits for the queue, so a missing synchronisation shows.
  reel_add_suite(emulated_ops "*Op.*_cuda" REEL_REQUIRE_GPU=1 REEL_MEMORY_CACHE=0)
  reel_add_suite(emulated "*/cuda:Emulated*" REEL_REQUIRE_GPU=1)

  reel_emulate_kernels(${probes} cuda/planted_bugs_test.cu)
  reel_add_test_program(reel_emulator_tests ${probes} cuda/planted_bugs_test.cu)
  target_link_libraries(reel_emulator_tests PRIVATE reel_emulator)
  target_compile_definitions(reel_emulator_tests PRIVATE REEL_TEST_EMULATED)
  add_test(NAME emulator COMMAND reel_emulator_tests --gtest_brief=1)

  list(APPEND rows ../benchmarks/gpu_rows.cpp ../benchmarks/models.cpp ../benchmarks/workloads.cpp)
  add_executable(reel_gpu_count EXCLUDE_FROM_ALL gpu_budget/count.cpp ${rows})
  reel_set_flags(reel_gpu_count)
  target_link_libraries(reel_gpu_count PRIVATE reel::reel reel_emulator nlohmann_json::nlohmann_json)
  if(REEL_BUILD_EXAMPLES)
    reel_add_script(emulated_fit_eq fit_eq_on_gpu_test $<TARGET_FILE:fit_eq>)
  endif()
  return()
endif()

if(REEL_HAS_CUDA)
  reel_add_suite(gpu "*cuda")
  reel_add_test_program(reel_cuda_probes ${probes})
  target_link_libraries(reel_cuda_probes PRIVATE CUDA::cublas CUDA::cufft)
  reel_set_nvcc_flags(reel_cuda_probes)
  add_test(NAME gpu_probes COMMAND reel_cuda_probes)
  set_tests_properties(gpu_probes PROPERTIES SKIP_REGULAR_EXPRESSION "there is no GPU")
endif()
reel_add_script(consumer_of_archive package_test archive ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR})
reel_add_script(consumer_by_fetch package_test fetch ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR}
                -DBUILD_SHARED_LIBS=ON -DREEL_WARNINGS_AS_ERRORS=${REEL_WARNINGS_AS_ERRORS})
