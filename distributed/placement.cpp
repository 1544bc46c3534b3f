#include "distributed/placement.h"

#ifdef __linux__
#include <sched.h>
#endif

#include <algorithm>
#include <thread>
#include <vector>

#include "core/cuda/runtime.h"
#include "core/fail.h"

namespace reel::detail {
namespace {

#ifdef __linux__
void share_cores(MPI_Comm machine, int neighbours) {
  cpu_set_t own{};
  sched_getaffinity(0, sizeof(own), &own);
  std::vector<cpu_set_t> all(neighbours);
  MPI_Allgather(&own, sizeof(own), MPI_BYTE, all.data(), sizeof(own), MPI_BYTE, machine);
  const auto sharers = std::ranges::count_if(all, [&](cpu_set_t theirs) {
    CPU_AND(&theirs, &theirs, &own);
    return CPU_COUNT(&theirs) > 0;
  });
  if (sharers > 1)
    set_num_threads(std::clamp(CPU_COUNT(&own) / static_cast<int>(sharers), 1, num_threads()));
}
#else
// Nothing says which cores a rank is bound to, so they are taken to share all.
void share_cores(MPI_Comm /*machine*/, int neighbours) {
  const auto cores = static_cast<int>(std::thread::hardware_concurrency());
  set_num_threads(std::clamp(cores / neighbours, 1, num_threads()));
}
#endif

}  // namespace

Device take_place(MPI_Comm communicator) {
  MPI_Comm machine = MPI_COMM_NULL;
  int place = 0, neighbours = 0;
  MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_rank(machine, &place);
  MPI_Comm_size(machine, &neighbours);
  share_cores(machine, neighbours);
  MPI_Comm_free(&machine);

  // A scheduler may show each rank only its own GPU. NCCL notices if two have the same one.
  const Device best = Device::best();
  const int gpus = cuda::device_count();
  int holds[] = {best.is_cuda() ? 1 : 0, gpus <= 1 || neighbours <= gpus ? 1 : 0};
  MPI_Allreduce(MPI_IN_PLACE, holds, 2, MPI_INT, MPI_MIN, communicator);
  if (holds[0] == 0) return Device::cpu();
  if (holds[1] == 0)
    fail("World", "a machine has more ranks than GPUs; start fewer, or set REEL_DEVICE=cpu");
  return neighbours == 1 || gpus == 1 ? best : Device::cuda(place);
}

}  // namespace reel::detail
