# Defines reel::fftw if FFTW is there in both precisions. Debian's has no CMake package.
find_library(REEL_FFTW_DOUBLE fftw3)
find_library(REEL_FFTW_SINGLE fftw3f)
if(REEL_FFTW_DOUBLE AND REEL_FFTW_SINGLE AND NOT TARGET reel::fftw)
  add_library(reel::fftw INTERFACE IMPORTED GLOBAL)
  target_link_libraries(reel::fftw INTERFACE ${REEL_FFTW_DOUBLE} ${REEL_FFTW_SINGLE})
endif()
