# Finds what reel needs. With REEL_FETCH it builds what is missing, and without it stops with one
# command that installs all of that.

include(FetchContent)

# reel_declare(PACKAGE REPOSITORY TAG DEBIAN CONDA HOMEBREW [its own options...])
macro(reel_declare name repository tag)
  set(reel_about_${name} ${ARGN})
  set(reel_url_${name} https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz)
endmacro()

reel_declare(hwy google/highway 1.2.0 libhwy-dev libhwy highway
             HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_TESTS=OFF HWY_ENABLE_INSTALL=${REEL_INSTALL})
reel_declare(TBB uxlfoundation/oneTBB v2022.1.0 libtbb-dev tbb-devel tbb
             TBB_TEST=OFF TBB_STRICT=OFF TBBMALLOC_BUILD=OFF TBB_ENABLE_IPO=OFF TBB_INSTALL=${REEL_INSTALL}
             TBB_DISABLE_HWLOC_AUTOMATIC_SEARCH=ON)
reel_declare(nlohmann_json nlohmann/json v3.11.3 nlohmann-json3-dev nlohmann_json nlohmann-json)
reel_declare(dlpack dmlc/dlpack v1.0 libdlpack-dev dlpack dlpack BUILD_MOCK=OFF)
reel_declare(SndFile libsndfile/libsndfile 1.2.2 libsndfile1-dev libsndfile libsndfile
             BUILD_PROGRAMS=OFF BUILD_EXAMPLES=OFF ENABLE_CPACK=OFF ENABLE_EXTERNAL_LIBS=OFF ENABLE_MPEG=OFF
             CMAKE_POLICY_VERSION_MINIMUM=3.5)
reel_declare(CLI11 CLIUtils/CLI11 v2.4.1 libcli11-dev cli11 cli11)
reel_declare(googletest google/googletest v1.16.0 libgtest-dev gtest googletest BUILD_GMOCK=OFF INSTALL_GTEST=OFF)
reel_declare(benchmark google/benchmark v1.9.1 libbenchmark-dev benchmark google-benchmark
             BENCHMARK_ENABLE_TESTING=OFF BENCHMARK_ENABLE_INSTALL=OFF BENCHMARK_ENABLE_WERROR=OFF)

# A function, so that these settings hold for the fetched project alone.
function(reel_fetch name)
  set(options ${reel_about_${name}})
  list(REMOVE_AT options 0 1 2)
  foreach(option IN LISTS options ITEMS BUILD_SHARED_LIBS=OFF BUILD_TESTING=OFF CMAKE_POSITION_INDEPENDENT_CODE=ON
                                        CMAKE_POLICY_DEFAULT_CMP0077=NEW CMAKE_POLICY_DEFAULT_CMP0126=NEW)
    string(REPLACE "=" ";" option ${option})
    set(${option})
  endforeach()
  message(STATUS "reel: building ${name}, which was not found")
  FetchContent_Declare(${name} URL ${reel_url_${name}} TLS_VERIFY ON SYSTEM)
  FetchContent_MakeAvailable(${name})
endfunction()

# Takes packages, each of which has set PACKAGE_FOUND if it is there.
function(reel_require)
  set(commands "sudo apt-get install" "conda install -c conda-forge" "brew install")
  set(is_missing OFF)
  foreach(name IN LISTS ARGN)
    if(${name}_FOUND)
      continue()
    elseif(REEL_FETCH)
      reel_fetch(${name})
      continue()
    endif()
    foreach(manager RANGE 2)
      list(GET reel_about_${name} ${manager} package)
      list(TRANSFORM commands APPEND " ${package}" AT ${manager})
    endforeach()
    set(is_missing ON)
  endforeach()
  if(is_missing)
    list(JOIN commands "\n  " commands)
    message(FATAL_ERROR "reel needs libraries that were not found. -DREEL_FETCH=ON downloads and builds them, "
                        "or one of these installs them:\n  ${commands}")
  endif()
endfunction()

find_package(Threads REQUIRED)
find_package(TBB QUIET CONFIG)
find_package(hwy QUIET CONFIG)
find_package(nlohmann_json 3.9 QUIET CONFIG)
find_path(REEL_DLPACK_INCLUDE dlpack/dlpack.h)
set(dlpack_FOUND ${REEL_DLPACK_INCLUDE})
reel_require(TBB hwy nlohmann_json dlpack)
if(NOT dlpack_FOUND)
  FetchContent_GetProperties(dlpack)
  set(REEL_DLPACK_INCLUDE ${dlpack_SOURCE_DIR}/include)
endif()
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()
