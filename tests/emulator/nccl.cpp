// The few calls of NCCL that reel makes, over MPI. As on a GPU, they run in their stream's order.
#include <mpi.h>
#include <nccl.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "tests/emulator/machine.h"

// NOLINTBEGIN(readability-identifier-naming)
struct ncclComm {
  MPI_Comm ranks;
  int device;
};

namespace {

// MPI may read another process's memory directly, so it gets a copy that the emulator does not
// guard.
ncclResult_t enqueue_transfer(const void* source, void* destination, size_t count,
                              ncclDataType_t type, ncclComm_t comm, cudaStream_t stream,
                              const std::function<void(void*, int, MPI_Datatype)>& transfer) {
  if (emulator::library_device() != comm->device) return ncclInvalidUsage;
  const std::map<ncclDataType_t, MPI_Datatype> types{{ncclInt8, MPI_INT8_T},
                                                     {ncclInt32, MPI_INT32_T},
                                                     {ncclInt64, MPI_INT64_T},
                                                     {ncclFloat32, MPI_FLOAT},
                                                     {ncclFloat64, MPI_DOUBLE}};
  int size = 0;
  MPI_Type_size(types.at(type), &size);
  const size_t bytes = count * size;
  const auto work = [=, element = types.at(type)] {
    emulator::require_allocated(source, bytes);
    emulator::require_allocated(destination, bytes);
    std::vector<char> copy(static_cast<const char*>(source),
                           static_cast<const char*>(source) + bytes);
    transfer(copy.data(), static_cast<int>(count), element);
    std::memcpy(destination, copy.data(), bytes);
  };
  return emulator::enqueue_library_work(stream, {source, destination}, nullptr, 2 * bytes, work,
                                        true)
             ? ncclSuccess
             : ncclUnhandledCudaError;
}

}  // namespace

// A CUDA-aware MPI asks CUDA where each buffer lies.
int MPI_Iallgather(const void* sent, int sent_count, MPI_Datatype sent_type, void* received,
                   int count, MPI_Datatype type, MPI_Comm ranks, MPI_Request* request) {
  int device = 0;
  cudaGetDevice(&device);
  return PMPI_Iallgather(sent, sent_count, sent_type, received, count, type, ranks, request);
}

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "an error of the emulated NCCL"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {"emulated"};
  return ncclSuccess;
}

// The id cannot name a communicator of MPI's, so only one of all the job's ranks is modelled.
ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  if (emulator::is_capturing()) emulator::fault("ncclCommInitRank inside a capture");
  int world_size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &world_size);
  if (size != world_size || std::strcmp(id.internal, "emulated") != 0) return ncclInvalidArgument;
  *comm = new ncclComm{MPI_COMM_NULL, emulator::library_device()};
  MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &(*comm)->ranks);
  std::vector<int> devices(size);
  MPI_Allgather(&(*comm)->device, 1, MPI_INT, devices.data(), 1, MPI_INT, (*comm)->ranks);
  return std::ranges::count(devices, (*comm)->device) == 1 ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclBroadcast(const void* source, void* destination, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return enqueue_transfer(source, destination, count, type, comm, stream,
                          [=](void* data, int size, MPI_Datatype element) {
                            MPI_Bcast(data, size, element, root, comm->ranks);
                          });
}

ncclResult_t ncclAllReduce(const void* source, void* destination, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  if (op != ncclSum) return ncclInvalidArgument;
  return enqueue_transfer(source, destination, count, type, comm, stream,
                          [=](void* data, int size, MPI_Datatype element) {
                            MPI_Allreduce(MPI_IN_PLACE, data, size, element, MPI_SUM, comm->ranks);
                          });
}
// NOLINTEND(readability-identifier-naming)
