#include "distributed/group.h"

#include <cmath>
#include <iostream>

#include "core/cuda/runtime.h"
#include "core/fail.h"
#include "distributed/placement.h"

namespace reel::detail {
namespace {

// How long a rank that has thrown waits for the others to hear: first before its handlers run, and
// then before it ends the job.
constexpr double kUnwindingSeconds = 1, kLastSeconds = 5;

std::mutex groups_mutex;
std::vector<std::weak_ptr<Group>> groups;

MPI_Datatype mpi_type_of(DType dtype) {
  if (is_integer(dtype)) return dtype == DType::Int32 ? MPI_INT32_T : MPI_INT64_T;
  return dtype == DType::Float32 ? MPI_FLOAT : MPI_DOUBLE;
}

void abort_job(std::string_view cause) {
  std::cerr << join("reel: ", cause, '\n');
  MPI_Abort(MPI_COMM_WORLD, 1);
}

}  // namespace

Group::Group(MPI_Comm communicator) {
  MPI_Comm_dup(communicator, &communicator_);
  MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_rank(communicator_, &rank);
  MPI_Comm_size(communicator_, &size);
  roll_call_.emplace(communicator_, size);
  device = take_place(communicator_);
  if (!device.is_cuda()) return;
  gpu_link_ = GpuLink::connect(communicator_, device);
  if (gpu_link_ == nullptr)
    fail("World", "this reel was built without NCCL; install it, or set REEL_DEVICE=cpu");
}

// MPI deletes the attributes of MPI_COMM_SELF first of all when it is finalised.
std::shared_ptr<Group> Group::form(MPI_Comm communicator) {
  auto group = std::make_shared<Group>(communicator);
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, when_forgotten, &group->key_, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, group->key_, new std::shared_ptr<Group>(group));
  const std::scoped_lock lock(groups_mutex);
  group->number = static_cast<int>(groups.size());
  groups.push_back(group);
  return group;
}

std::shared_ptr<Group> Group::with_number(int number) {
  const std::scoped_lock lock(groups_mutex);
  if (auto group = groups[number].lock()) return group;
  fail("World", "it has ended");
}

// The other ranks need the transfers that this one has agreed to.
void Group::wait_for_gpu() const {
  if (device.is_cuda()) cuda::drain(device.index());
}

void Group::agree(const Intent& intent) {
  const std::scoped_lock lock(mpi_mutex_);
  roll_call_->agree(intent);
}

void Group::run(const Transfer& transfer, void* data) {
  constexpr int64_t kMostAtOnce = 1 << 30;
  const std::scoped_lock lock(mpi_mutex_);
  agree(transfer.intent);
  for (int64_t done = 0; done < transfer.count; done += kMostAtOnce) {
    const auto count = static_cast<int>(std::min(kMostAtOnce, transfer.count - done));
    if (transfer.intent.call == Call::Broadcast) {
      MPI_Bcast(static_cast<char*>(data) + done, count, MPI_BYTE,
                static_cast<int>(transfer.intent.root), communicator_);
    } else {
      MPI_Allreduce(MPI_IN_PLACE, static_cast<char*>(data) + done * size_of(transfer.dtype), count,
                    mpi_type_of(transfer.dtype), MPI_SUM, communicator_);
    }
  }
}

void Group::enqueue(const Transfer& transfer, void* data, Stream stream) {
  gpu_link_->enqueue(transfer, data, stream);
}

void Group::leave(bool is_by_exception) {
  if (has_left_) return;
  wait_for_gpu();
  has_thrown_ = is_by_exception;
  if (has_thrown_) {
    if (gpu_link_ != nullptr) gpu_link_->abandon();
    roll_call_->start_leaving(Call::LeaveByException);
    if (!roll_call_->finish_leaving(kUnwindingSeconds)) return;
  }
  MPI_Comm_delete_attr(MPI_COMM_SELF, key_);
  MPI_Comm_free_keyval(&key_);
}

int Group::when_forgotten(MPI_Comm /*self*/, int /*key*/, void* held, void* /*unused*/) {
  const std::unique_ptr<std::shared_ptr<Group>> owner(static_cast<std::shared_ptr<Group>*>(held));
  Group& group = **owner;
  group.wait_for_gpu();
  group.roll_call_->start_leaving(Call::Leave);
  if (!group.roll_call_->finish_leaving(group.has_thrown_ ? kLastSeconds : INFINITY))
    abort_job(join("rank ", group.rank, " has thrown an exception, so the job ends"));
  group.has_left_ = true;
  return MPI_Comm_free(&group.communicator_);
}

}  // namespace reel::detail
