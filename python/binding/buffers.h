// PyTorch's memory, as reel's allocator.
#pragma once

#include <nanobind/nanobind.h>
#include <reel/core/tensor.h>

#include <map>
#include <set>

namespace reel::python {

class Buffers {
 public:
  /// `allocate` gives a tensor of that many bytes.
  explicit Buffers(nanobind::callable allocate) : allocate_(std::move(allocate)) {}

  /// Blocks of other sizes then come from reel's cache on the CPU, which spares them the page
  /// faults of fresh memory. With no sizes, all are PyTorch's.
  void borrow_only(std::set<int64_t> sizes) { sizes_ = std::move(sizes); }
  /// What it gives may outlive the Buffers.
  std::shared_ptr<void> operator()(int64_t bytes);

  /// PyTorch's tensor that a result lies in.
  nanobind::handle under(const Tensor& result) const;

 private:
  nanobind::callable allocate_;
  std::set<int64_t> sizes_;
  std::map<const void*, nanobind::handle>
      latest_;  // at each address, whether it still lives or not
};

}  // namespace reel::python
