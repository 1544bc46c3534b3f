find_package(benchmark REQUIRED CONFIG)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
reel_unite_by_folder(sources)
add_executable(reel_benchmarks ${sources} ../examples/amp/network.cpp)
reel_set_flags(reel_benchmarks)
target_include_directories(reel_benchmarks PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(reel_benchmarks PRIVATE reel::reel benchmark::benchmark hwy::hwy)
