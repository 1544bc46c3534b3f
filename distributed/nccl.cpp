#include <nccl.h>

#include "core/cuda/runtime.h"
#include "core/fail.h"
#include "distributed/gpu_link.h"

namespace reel::detail {
namespace {

void check_nccl(ncclResult_t result, const char* call) {
  if (result != ncclSuccess) fail("World", call, " failed: ", ncclGetErrorString(result));
}

ncclDataType_t nccl_type_of(DType dtype) {
  if (is_integer(dtype)) return dtype == DType::Int32 ? ncclInt32 : ncclInt64;
  return dtype == DType::Float32 ? ncclFloat32 : ncclFloat64;
}

class Nccl : public GpuLink {
 public:
  Nccl(MPI_Comm communicator, Device device) {
    int rank = 0, size = 0;
    MPI_Comm_rank(communicator, &rank);
    MPI_Comm_size(communicator, &size);
    struct {
      ncclUniqueId id;
      ncclResult_t result;
    } root{};
    if (rank == 0) root.result = ncclGetUniqueId(&root.id);
    MPI_Bcast(&root, sizeof(root), MPI_BYTE, 0, communicator);
    check_nccl(root.result, "ncclGetUniqueId");
    const cuda::DeviceScope scope(device.index());
    check_nccl(ncclCommInitRank(&communicator_, size, root.id, rank), "ncclCommInitRank");
  }
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;
  ~Nccl() override {
    if (!is_abandoned_) ncclCommDestroy(communicator_);
  }

  void enqueue(const Transfer& transfer, void* data, Stream stream) override {
    if (transfer.count == 0) return;
    if (transfer.intent.call == Call::Broadcast) {
      return check_nccl(
          ncclBroadcast(data, data, transfer.count, ncclInt8,
                        static_cast<int>(transfer.intent.root), communicator_, stream),
          "ncclBroadcast");
    }
    check_nccl(ncclAllReduce(data, data, transfer.count, nccl_type_of(transfer.dtype), ncclSum,
                             communicator_, stream),
               "ncclAllReduce");
  }

  void abandon() override { is_abandoned_ = true; }

 private:
  ncclComm_t communicator_ = nullptr;
  bool is_abandoned_ = false;
};

}  // namespace

std::unique_ptr<GpuLink> GpuLink::connect(MPI_Comm communicator, Device device) {
  return std::make_unique<Nccl>(communicator, device);
}

}  // namespace reel::detail
