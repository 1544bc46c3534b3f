find_package(CLI11 REQUIRED CONFIG)
find_package(PkgConfig REQUIRED)
pkg_check_modules(sndfile REQUIRED IMPORTED_TARGET GLOBAL sndfile)

function(reel_add_example name)
  add_executable(${name} ${ARGN})
  reel_set_flags(${name})
  target_link_libraries(${name} PRIVATE reel::reel)
endfunction()

reel_add_example(train_filter train_filter.cpp)

reel_add_example(fit_eq fit_eq/audio.cpp fit_eq/equaliser.cpp fit_eq/main.cpp fit_eq/report.cpp
                 fit_eq/training.cpp)
target_link_libraries(fit_eq PRIVATE CLI11::CLI11 PkgConfig::sndfile)
# Argument parsing is most of this file's build time, and none of the program's run time.
set_source_files_properties(fit_eq/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
