find_package(benchmark REQUIRED CONFIG)

add_executable(reel_benchmarks workloads.cpp)
reel_set_flags(reel_benchmarks)
target_link_libraries(reel_benchmarks PRIVATE reel::reel benchmark::benchmark)
