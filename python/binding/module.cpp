#include <nanobind/nanobind.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "core/tensor/geometry.h"
#include "python/binding/arrays.h"
#include "python/binding/buffers.h"
#include "python/binding/interpreter.h"
#include "python/binding/job.h"
#include "python/binding/symbols.h"

namespace reel::python {
namespace {

namespace nb = nanobind;

using Masks = std::vector<int64_t>;
using Numbers = std::vector<double>;

// Where a forward pass leaves its tape for the backward pass.
struct Memo {
  int64_t needs;  // the inputs that will want gradients, as bits
  std::unique_ptr<KeptPass> pass = nullptr;
};

// One call. It is made and destroyed under the interpreter's lock, which guards the memo.
class Task {
 public:
  Task(Job job, const std::vector<Array>& arrays, Memo* memo) : job_(std::move(job)), memo_(memo) {
    for (const Array& array : arrays) inputs_.push_back(borrow_array(job_.plain_op(), array));
    if (memo != nullptr) pass_ = std::move(memo->pass);
  }
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task() {
    if (keeps()) memo_->pass = std::move(pass_);
  }

  Device device() const { return inputs_.at(0).device(); }

  std::set<int64_t> bytes_of_results() const {
    const Outlines inputs = outlines_of(inputs_);
    const std::vector<int64_t> origins = origins_of_results(job_.masks);
    const Outlines own = origins.at(0) < 0 ? job_.item_results(inputs) : Outlines();
    std::set<int64_t> sizes;
    for (const int64_t origin : origins) {
      const auto& [shape, dtype] = origin >= 0 ? inputs.at(origin) : own.at(~origin);
      const int64_t items = origin < 0 && job_.is_batched() ? inputs[0].shape[0] : 1;
      sizes.insert(items * detail::element_count("reel", shape) * size_of(dtype));
    }
    return sizes;
  }

  // Each result is contiguous, and shares its memory with no input and no tape.
  Tensors run() {
    Tensors results;
    if (keeps())
      pass_ = std::make_unique<KeptPass>(job_, inputs_, memo_->needs, results);
    else if (pass_ && pass_->serves(job_, inputs_))
      results = std::exchange(pass_, nullptr)->gradients(inputs_);
    else
      results = job_.run(inputs_);
    for (Tensor& result : results) {
      if (!detail::is_sole_owner(result)) result = clone(result);
    }
    return results;
  }

 private:
  bool keeps() const { return memo_ != nullptr && job_.masks.size() == 2; }

  Job job_;
  Tensors inputs_;
  Memo* memo_;
  std::unique_ptr<KeptPass> pass_;
};

template <class Convert>
nb::list run_on_cpu(Job job, const std::vector<Array>& arrays, Memo* memo, Convert convert) {
  Task task(std::move(job), arrays, memo);
  Tensors results;
  {
    const OutsideInterpreter outside;
    results = task.run();
  }
  nb::list converted;
  for (const Tensor& result : results) converted.append(convert(result));
  return converted;
}

nb::list run_numpy(std::string_view op, const std::vector<Array>& arrays, Numbers options,
                   Masks masks) {
  return run_on_cpu({op, std::move(options), std::move(masks)}, arrays, nullptr, as_numpy);
}

// `empties` make a tensor of each dtype.
nb::list run_dlpack(std::string_view op, const std::vector<Array>& arrays, Numbers options,
                    Masks masks, Memo* memo, const nb::list& empties) {
  return run_on_cpu({op, std::move(options), std::move(masks)}, arrays, memo,
                    [&](const Tensor& result) {
                      return copied_into(empties[static_cast<int>(result.dtype())], result);
                    });
}

// For NumPy arrays that need no conversion, and have one dtype. It gives None for others.
nb::object run_plain(std::string_view op, Numbers options, const nb::args& arrays) {
  Tensors inputs, results;
  for (const nb::handle array : arrays) {
    inputs.push_back(borrow_plain(array));
    if (!inputs.back().defined() || inputs.back().dtype() != inputs[0].dtype()) return nb::none();
  }
  {
    const OutsideInterpreter outside;
    results = Job{op, std::move(options), {(1 << inputs.size()) - 1}}.run(inputs);
    for (Tensor& result : results) {
      if (is_floating(result.dtype())) result = cast(result, inputs[0].dtype());
      if (!detail::is_sole_owner(result)) result = clone(result);
    }
  }
  nb::list converted;
  for (const Tensor& result : results) converted.append(as_numpy(result));
  return converted;
}

// A GPU's stream is one for all threads, so they take turns.
std::unique_lock<std::mutex> turn_on(Device device) {
  static std::mutex turns;
  if (!device.is_cuda()) return {};
  const nb::gil_scoped_release unlocked;
  return std::unique_lock(turns);
}

// Gives the buffer, shape and dtype of each result.
nb::list run_in_buffers(std::string_view op, const std::vector<Array>& arrays, Numbers options,
                        Masks masks, Memo* memo, nb::callable allocate, uintptr_t stream) {
  Task task({op, std::move(options), std::move(masks)}, arrays, memo);
  const Device device = task.device();
  Buffers buffers(std::move(allocate));
  Tensors results;
  {
    const auto turn = turn_on(device);
    const OutsideInterpreter outside;
    std::optional<UseCudaStream> on_stream;
    if (device.is_cuda())
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      on_stream.emplace(device, reinterpret_cast<CudaStream>(stream));
    else
      buffers.borrow_only(task.bytes_of_results());
    const UseAllocator from_caller(device, std::ref(buffers));
    results = task.run();
  }
  nb::list described;
  for (const Tensor& result : results) {
    described.append(nb::make_tuple(result.numel() > 0 ? buffers.under(result) : nb::none(),
                                    std::vector(result.shape().begin(), result.shape().end()),
                                    static_cast<int>(result.dtype())));
  }
  return described;
}

}  // namespace
}  // namespace reel::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace reel::python;
  prepare_for_forks();
  // SciPy's users expect the first of these, and PyTorch's the second.
  const nb::tuple bases =
      nb::make_tuple(nb::handle(PyExc_ValueError), nb::handle(PyExc_RuntimeError));
  const nb::exception<reel::Error> error(module, "Error", bases);
  module.attr("version") = REEL_VERSION;
  nb::class_<Memo>(module, "Memo").def(nb::init<int64_t>());
  module.def("run_numpy", run_numpy);
  module.def("run_plain", run_plain);
  const nb::arg given;
  module.def("run_dlpack", run_dlpack, given, given, given, given, nb::arg().none(), given);
  module.def("run_in_buffers", run_in_buffers, given, given, given, given, nb::arg().none(), given,
             given);
  module.def("describe",
             [](std::string_view op, const nb::list& inputs, const nb::list& options, Masks masks) {
               return describe_results({op, {}, std::move(masks)}, inputs, options);
             });
  module.def("set_num_threads", reel::set_num_threads);
  module.def("num_threads", reel::num_threads);
  module.def(
      "check_gpu", [](int index) { reel::synchronize(reel::Device::cuda(index)); },
      nb::call_guard<nb::gil_scoped_release>());
}
