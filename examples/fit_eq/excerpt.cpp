#include "excerpt.h"

#include <algorithm>
#include <cmath>

#include "common/measures.h"

namespace {

using reel::Tensor;

constexpr int64_t kPieces = 4, kPieceFrames = 20480, kLeadIn = 6144;
constexpr double kFloor = 1e-14;  // keeps the logarithm of a perfect fit finite

struct Piece {
  int64_t channel, start;
};

// The loudest piece from each part of the recording, or none if it is to be used whole.
std::vector<Piece> loud_pieces(const AlignedPair& pair) {
  const auto target = pair.compared(pair.target);
  const int64_t per_channel = target.shape()[1] / kPieceFrames;
  if (target.numel() <= kPieces * kPieceFrames || per_channel == 0) return {};
  const int64_t count = target.shape()[0] * per_channel, parts = std::min(kPieces, count);
  const auto all =
      reel::reshape(reel::slice(target, 1, 0, per_channel * kPieceFrames), {count, kPieceFrames});
  const auto power = reel::var(reel::slice(all, 1, kLeadIn, kPieceFrames), 1).to_vector<double>();
  if (std::ranges::max(power) == 0) return {};
  std::vector<Piece> pieces;
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t index = std::max_element(power.begin() + part * count / parts,
                                           power.begin() + (part + 1) * count / parts) -
                          power.begin();
    pieces.push_back({index / per_channel, pair.first + index % per_channel * kPieceFrames});
  }
  return pieces;
}

Tensor cut(const Tensor& signal, const std::vector<Piece>& pieces, int64_t frames) {
  reel::Tensors rows;
  for (const auto [channel, start] : pieces) {
    rows.push_back(
        delayed(reel::slice(signal, 0, channel, channel + 1), -static_cast<double>(start), frames));
  }
  return reel::concat(rows, 0);
}

Tensor as_row(const Tensor& x) { return reel::reshape(x, {1, -1}); }

}  // namespace

Excerpt::Excerpt(const AlignedPair& pair, reel::Device device) {
  if (const std::vector<Piece> pieces = loud_pieces(pair); pieces.empty()) {
    input_ = reel::slice(pair.input, 1, 0, pair.last);
    recorded_ = pair.target;
    lead_in_ = pair.first;
  } else {
    input_ = cut(pair.input, pieces, kPieceFrames);
    recorded_ = cut(pair.target, pieces, kPieceFrames + kInterpolationReach);
    lead_in_ = kLeadIn;
  }
  // At unit power, no recording is too quiet or too loud for Float32.
  const int64_t rows = input_.shape()[0], frames = input_.shape()[1];
  const double scale = 1 / std::sqrt(power_of(reel::slice(recorded_, 1, lead_in_, frames)));
  input_ = reel::to(reel::contiguous(input_ * scale), device);
  recorded_ = recorded_ * scale;
  remainder_ = reel::zeros({rows * (frames - lead_in_)}, input_.options());
  basis_ = reel::zeros({rows + 1, remainder_.numel()}, input_.options());
  const auto offsets = reel::reshape(reel::slice(basis_, 0, 0, rows), {rows, rows, -1});
  for (int64_t row = 0; row < rows; ++row) {
    reel::assign(reel::select(reel::select(offsets, 0, row), 0, row),
                 reel::full({}, 1 / std::sqrt(frames - lead_in_), input_.options()));
  }
}

void Excerpt::set_delay(double delay, bool is_free) {
  const auto moved = delayed(recorded_, -delay, recorded_.shape()[1]);
  const auto compared = [&](const Tensor& signal) {
    const auto part = reel::slice(signal, 1, lead_in_, input_.shape()[1]);
    return reel::reshape(part - reel::mean(part, 1, true), {-1});
  };
  const auto target = compared(moved), slope = compared(slope_of(moved));
  delay_ = delay;
  slope_norm_ = std::sqrt(reel::sum(reel::square(slope)).item<double>()) + 1e-20;
  const auto direction = slope * (is_free ? 1 / slope_norm_ : 0);
  const auto overlap = reel::sum(target * direction);
  target_along_slope_ = overlap.item<double>();
  reel::assign(reel::select(basis_, 0, -1), reel::to(direction, basis_.device()));
  reel::assign(remainder_, reel::to(target - overlap * direction, basis_.device()));
}

double Excerpt::best_delay(const Tensor& output) const {
  const auto along_slope = reel::sum(as_row(output) * reel::select(basis_, 0, -1)).item<double>();
  // The slope describes only small moves.
  return delay_ + std::clamp((along_slope - target_along_slope_) / slope_norm_, -1.0, 1.0);
}

Tensor Excerpt::filter(const Tensor& sections) const {
  return reel::slice(reel::sosfilt(sections, input_), 1, lead_in_, input_.shape()[1]);
}

Tensor Excerpt::target_for(const Tensor& output) const {
  const auto amounts = reel::linear(as_row(output), basis_);
  return reel::reshape(reel::matmul(amounts, basis_) + remainder_, output.shape());
}

Tensor Excerpt::loss(const Tensor& sections) const {
  const auto output = filter(sections);
  // The offsets and the delay are the best ones, so the loss has no gradient through them.
  return 10 * reel::log10(reel::mse_loss(output, target_for(reel::detach(output))) + kFloor);
}
