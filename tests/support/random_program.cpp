// All tensors have two axes. Each choice is drawn in a statement of its own and depends on shapes
// alone, so that a seed means the same program to every compiler, and eagerly as in a recording.
#include "tests/support/random_program.h"

#include <random>

namespace reel::test {
namespace {

struct Model {
  Tensors captured, parameters;
  Tensor parameter_view;
  Adam adam;
};

// One pass through the step's body.
class Body {
 public:
  Body(unsigned seed, Model& model, const Tensors& arguments)
      : engine_(seed), model_(model), pool_(arguments), writable_(model.captured) {
    writable_.push_back(arguments[0]);
    pool_.insert(pool_.end(), model.captured.begin(), model.captured.end());
  }

  Tensors run() {
    for (int64_t left = 5 + below(25); left > 0; --left) {
      const int64_t kind = below(12);
      if (kind < 6) pool_.push_back(computed(pool_));
      if (kind == 6 || kind == 7) add_writable();
      if (kind == 8 || kind == 9) write();
      if (kind >= 10) differentiate();
    }
    // Eager results could share memory with what a later call writes.
    return {clone(pick(pool_)), clone(pool_.back()), sum(pick(pool_))};
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }
  Tensor pick(const Tensors& from) { return from[below(std::ssize(from))]; }

  // A view of x, or a copy where its strides call for one. No element appears twice.
  Tensor view_of(const Tensor& x) {
    const int64_t axis = below(2), size = x.shape()[axis], start = below(size), step = 1 + below(2);
    switch (below(6)) {
      case 0: return transpose(x, 0, 1);
      case 1: return flip(x, axis);
      case 2: return slice(x, axis, start, size, step);
      case 3: return unsqueeze(select(x, axis, start), axis);
      case 4: return reshape(x, {x.shape()[1], x.shape()[0]});
      default: return contiguous(x);
    }
  }

  // Part of x, which broadcasts to `shape`.
  static Tensor fitted(Tensor x, const Shape& shape) {
    for (int axis = 0; axis < 2; ++axis)
      x = slice(x, axis, 0, x.shape()[axis] >= shape[axis] ? shape[axis] : 1);
    return x;
  }

  Tensor computed(const Tensors& from) {
    const Tensor x = pick(from), y = fitted(pick(from), x.shape());
    const int64_t axis = below(2);
    switch (below(26)) {
      case 0: return x + y;
      case 1: return y - x;
      case 2: return tanh(x * y);
      case 3: return x / (square(y) + 1);
      case 4: return sigmoid(x) * 0.5 + 0;
      case 5: return where(x > y, rand_like(x), y);
      case 6: return clamp(sin(x), -0.5, 0.7);
      case 7: return maximum(exp(-abs(x)), y) * 1;
      case 8: return cast(x, axis == 0 ? DType::Float32 : DType::Float64);
      case 9: return broadcast_to(mean(x, axis, true), x.shape());
      case 10: return x - max(x, axis, true);
      case 11: return reshape(mean(x), {1, 1});
      case 12: return x.numel() > 4096 ? -x : concat({x, broadcast_to(y, x.shape())}, axis);
      case 13: return lfilter(tanh(select(y, 0, 0)), tensor({1.0, 0.5}, x.device()), x, axis);
      case 14: return ema(x, sigmoid(y), {.axis = axis});
      case 15: return imag(exp(complex(tanh(x), y)));
      // Copies, since cuBLAS may round differently for a strided argument than for its stand-in.
      case 16:
        return x.shape()[0] > 64 ? relu(x) : tanh(matmul(clone(x), transpose(clone(x), 0, 1)));
      case 17:
      case 18: return through_complex(x, y, axis);
      case 19:
      case 20: return through_spectra(x, fitted(pick(from), x.shape()), axis);
      case 21: return through_integers(x, y, axis);
      case 22: return through_booleans(x, y, axis);
      default: return view_of(x);
    }
  }

  // A product of complex numbers rounds otherwise if a compiler fuses it in just part of a loop.
  Tensor through_complex(const Tensor& x, const Tensor& y, int64_t axis) {
    Tensor z = complex(x, tanh(x + y));
    const Tensor w = complex(cos(y), sin(y));
    for (int64_t left = 1 + below(3); left > 0; --left) {
      switch (below(6)) {
        case 0: z = z / (w + 2); break;
        case 1: z = conj(z) * w + z; break;
        case 2: z = cast(z, axis == 0 ? DType::Complex64 : DType::Complex128); break;
        case 3: z = z * tanh(x); break;
        default: z = z * w;
      }
    }
    switch (below(4)) {
      case 0: return real(z);
      case 1: return angle(z);
      case 2: return imag(z - mean(z, axis, true));
      default: return x - mean(abs(z), axis, true);
    }
  }

  Tensor through_spectra(const Tensor& x, const Tensor& y, int64_t axis) {
    const int64_t size = x.shape()[axis];
    const Tensor filter = broadcast_to(tanh(y), x.shape()) / static_cast<double>(size);
    if (below(2) == 0) return irfft(rfft(x, size, axis) * rfft(filter, size, axis), size, axis);
    return real(ifft(fft(x, size, axis) * conj(fft(filter, size, axis)), size, axis));
  }

  Tensor through_integers(const Tensor& x, const Tensor& y, int64_t axis) {
    const DType dtype = below(2) == 0 ? DType::Int32 : DType::Int64;
    const auto whole = [&](const Tensor& t) { return cast(detach(tanh(t)) * 9, dtype); };
    const Tensor n = whole(x) * whole(y) - 3;
    return x + (below(2) == 0 ? maximum(n, -n) : sum(n, axis, true)) * 0.01;
  }

  Tensor through_booleans(const Tensor& x, const Tensor& y, int64_t axis) {
    const Tensor mask = logical_and(x > 0, y < x);
    return below(2) == 0 ? where(mask, y, x) : x + sum(mask, axis, true) * 0.01;
  }

  void add_writable() {
    const Tensor x = below(3) == 0 ? clone(pick(pool_)) : view_of(pick(writable_));
    pool_.push_back(writable_.emplace_back(x));
  }

  void write() {
    const Tensor target = pick(writable_);
    assign(target, fitted(pick(pool_), target.shape()));
  }

  void differentiate() {
    Tape tape;
    const Tensor leaf = tape.watch(pick(pool_)), weight = pick(model_.parameters);
    Tensors taped{leaf, weight, model_.parameter_view, pick(pool_)};
    for (int64_t left = 1 + below(6); left > 0; --left) taped.push_back(computed(taped));
    const Tensor loss = mean(taped.back() * fitted(leaf, taped.back().shape())) + mean(weight);
    if (below(2) == 0) return pool_.push_back(tanh(tape.grad(loss, {leaf})[0]));
    if (below(2) == 0) model_.adam.zero_grad();
    tape.backward(loss);
    if (below(2) == 0) model_.adam.step_if_finite();
    pool_.push_back(detach(weight));
  }

  std::mt19937 engine_;
  Model& model_;
  Tensors pool_, writable_;
};

}  // namespace

History RandomProgram::run(const std::optional<GraphOptions>& options) const {
  manual_seed(seed_);
  std::mt19937 engine(~seed_);
  // Now and then the tensors are large enough for whole vectors, several blocks and threads.
  const bool is_large = seed_ % 16 == 15;
  const auto rows = static_cast<int64_t>(1 + engine() % (is_large && !device_.is_cuda() ? 300 : 6));
  const auto columns = static_cast<int64_t>(1 + engine() % (is_large ? 400 : 20));
  History history;
  const auto fresh = [&](int64_t height, int64_t width) {
    return history.tensors.emplace_back(randn({height, width}, {.device = device_}));
  };
  const auto argument = [&] {
    switch (engine() % 6) {
      case 0: return transpose(fresh(columns, rows), 0, 1);
      case 1: return slice(fresh(rows, 2 * columns), 1, -1, 0, -2);
      default: return slice(fresh(rows + 1, columns), 0, 1, rows + 1);
    }
  };
  const Tensors parameters{parameter(fresh(rows, columns)), parameter(fresh(1, columns))};
  const Tensor whole = fresh(rows, columns);
  Model model{{whole, flip(whole, 1), fresh(columns, rows)},
              parameters,
              flip(parameters[0], 0),
              Adam(parameters, {.lr = 0.1})};

  const auto body = [&](const Tensors& arguments) { return Body(seed_, model, arguments).run(); };
  const auto step = graphed(body, options.value_or(GraphOptions()));
  Tensor fed_back = zeros({}, {.device = device_});
  for (int call = 0; call < kCalls; ++call) {
    const Tensor written = argument(), read = argument();
    const Tensors arguments{written, read, read,
                            broadcast_to(tanh(cast(fed_back, DType::Float32)), {rows, columns})};
    const Tensors results = options ? step(arguments) : body(arguments);
    history.tensors.insert(history.tensors.end(), results.begin(), results.end());
    fed_back = results.back();
  }
  for (const Tensor& weight : parameters)
    history.tensors.insert(history.tensors.end(), {weight, weight.grad()});
  fresh(1, 1);  // shows where the generator has got to
  history.replays = step.stats().replays;
  return history;
}

}  // namespace reel::test
