find_package(benchmark REQUIRED CONFIG)

add_executable(reel_benchmarks conv_methods.cpp generated.cpp gpu_rows.cpp limits.cpp loop_models.cpp
               main.cpp models.cpp real_time.cpp workloads.cpp ../examples/amp/network.cpp)
reel_set_flags(reel_benchmarks)
target_include_directories(reel_benchmarks PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(reel_benchmarks PRIVATE reel::reel benchmark::benchmark hwy::hwy)
