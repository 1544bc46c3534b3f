// A World of more than one, over a communicator of its own.
#pragma once

#include <mutex>
#include <optional>

#include "distributed/gpu_link.h"

namespace reel::detail {

class Group {
 public:
  /// MPI keeps the group until it has left, and makes it leave when MPI is finalised.
  static std::shared_ptr<Group> form(MPI_Comm communicator);
  /// Commands hold no pointers, so they know a group by its number. Throws if it has gone.
  static std::shared_ptr<Group> with_number(int number);

  explicit Group(MPI_Comm communicator);

  /// Throws unless all ranks are about to do the same.
  void agree(const Intent& intent);
  void run(const Transfer& transfer, void* data);
  void enqueue(const Transfer& transfer, void* data, Stream stream);
  void leave(bool is_by_exception);

  int number = 0, rank = 0, size = 0;
  Device device = Device::cpu();

 private:
  static int when_forgotten(MPI_Comm self, int key, void* held, void* unused);
  void wait_for_gpu() const;

  MPI_Comm communicator_ = MPI_COMM_NULL;
  std::optional<RollCall> roll_call_;
  std::unique_ptr<GpuLink> gpu_link_;
  std::recursive_mutex mpi_mutex_;
  int key_ = MPI_KEYVAL_INVALID;
  bool has_thrown_ = false, has_left_ = false;
};

}  // namespace reel::detail
