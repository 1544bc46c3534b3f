cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(reel REQUIRED)
add_executable(train ../../examples/train_filter.cpp)
target_link_libraries(train PRIVATE reel::reel)
