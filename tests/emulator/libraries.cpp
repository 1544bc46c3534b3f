// Stands for core/cuda/libraries.cpp: the emulator's libraries are linked into the program.
#include "core/cuda/libraries.h"
#include <nvrtc.h>

#include <cublas_v2.h>
#include <cuda.h>
#include <cufft.h>

#include <map>
#include <string_view>

#include "core/fail.h"
#include "tests/emulator/machine.h"

#define FUNCTION(name) SYMBOL(name)
#define SYMBOL(name) {#name, reinterpret_cast<void*>(&(name))}

void* reel::detail::cuda::find_function(Library library, const char* name) {
  if (library.name == std::string_view("nvrtc") && emulator::nvrtc == emulator::Nvrtc::Missing)
    fail("cuda", "cannot open libnvrtc");
  static const std::map<std::string_view, void*> functions{FUNCTION(cuDeviceGet),
                                                           FUNCTION(cuDevicePrimaryCtxGetState),
                                                           FUNCTION(cublasCreate),
                                                           FUNCTION(cublasSetStream),
                                                           FUNCTION(cublasSetWorkspace),
                                                           FUNCTION(cublasSgemmStridedBatched_64),
                                                           FUNCTION(cublasDgemmStridedBatched_64),
                                                           FUNCTION(cufftCreate),
                                                           FUNCTION(cufftDestroy),
                                                           FUNCTION(cufftSetAutoAllocation),
                                                           FUNCTION(cufftMakePlanMany64),
                                                           FUNCTION(cufftSetStream),
                                                           FUNCTION(cufftSetWorkArea),
                                                           FUNCTION(cufftExecR2C),
                                                           FUNCTION(cufftExecD2Z),
                                                           FUNCTION(cufftExecC2R),
                                                           FUNCTION(cufftExecZ2D),
                                                           FUNCTION(cufftExecC2C),
                                                           FUNCTION(cufftExecZ2Z),
                                                           FUNCTION(nvrtcGetErrorString),
                                                           FUNCTION(nvrtcVersion),
                                                           FUNCTION(nvrtcCreateProgram),
                                                           FUNCTION(nvrtcDestroyProgram),
                                                           FUNCTION(nvrtcCompileProgram),
                                                           FUNCTION(nvrtcGetProgramLogSize),
                                                           FUNCTION(nvrtcGetProgramLog),
                                                           FUNCTION(nvrtcGetCUBINSize),
                                                           FUNCTION(nvrtcGetCUBIN)};
  if (!functions.contains(name)) emulator::fault("a library's function is not modelled");
  return functions.at(name);
}
