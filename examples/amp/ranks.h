// The processes that train together: with MPI a reel::World, and without it just this one.
#pragma once

#ifdef WITH_MPI
#include <reel/distributed.h>

using Ranks = reel::World;
#else
#include <reel/reel.h>

#include <cstdlib>

struct Ranks {
  Ranks() {
    // Each process would train alone, and all would write the same files.
    for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
      if (const char* count = std::getenv(name); count != nullptr && std::atoi(count) > 1)
        throw std::runtime_error("this program was built without MPI, so start just one process");
    }
  }

  static int rank() { return 0; }
  static int size() { return 1; }
  static reel::Device device() { return reel::Device::best(); }
  static void broadcast(const reel::Tensors& /*tensors*/) {}
  static void all_reduce(const reel::Tensors& /*tensors*/) {}
  static void average_gradients(const reel::Tensors& /*parameters*/) {}
};
#endif
