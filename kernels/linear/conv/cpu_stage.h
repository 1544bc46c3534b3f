// The samples that a tile of results needs, as a plain run for each channel and tap. Where padding
// or a stride is in the way, or the channels are many, the runs are copied to the first-level
// cache.
#pragma once

#include <cstring>

#include "kernels/linear/conv/conv.h"
#include "kernels/support/cpu/quotient.h"
#include "kernels/support/cpu/targets.h"
#include "kernels/support/cpu/tile.h"

namespace reel::detail {

/// Fetches the same stretch of several rows into the cache, a few lines at a time.
template <class T>
struct RowPrefetcher {
  static constexpr int64_t kLine = 64 / sizeof(T), kLines = 4;

  const T* first_row = nullptr;
  int64_t start = 0, pitch = 0, width = 0, rows = 0, done = 0;

  /// The argument of fetch() with which that many calls fetch it all.
  int64_t share_for(int64_t calls) const {
    return std::min<int64_t>(16, ceil_quotient(rows * ceil_div(width, kLines * kLine), calls));
  }

  REEL_INLINE void fetch(int64_t share) {
    for (; share > 0 && rows > 0; --share) {
      for (int64_t line = 0; line < kLines; ++line)
        prefetch(first_row, start + done + line * kLine);
      done += kLines * kLine;
      if (done < width) continue;
      start += pitch;
      done = 0;
      --rows;
    }
  }
};

/// A chunk of the channels and taps.
template <class T>
struct ConvTerms {
  static constexpr int64_t kMost = 256;

  const T* samples = nullptr;
  int64_t first_weight = 0, count = 0, taps = -1;
  bool slides = false;  ///< each channel's terms start at adjacent samples
  int64_t sample_offsets[kMost], weight_offsets[kMost];
};

template <class T>
class ConvStage {
  static constexpr int64_t kCapacity = 28672 / sizeof(T), kMostTerms = ConvTerms<T>::kMost;

 public:
  /// For tiles of up to `width` results, from `channels` rows of `length` samples.
  ConvStage(const ConvPhase& phase, int64_t width, int64_t channels, int64_t length,
            int64_t weight_stride)
      : phase_(phase),
        width_(width),
        channels_(channels),
        length_(length),
        weight_stride_(weight_stride) {
    const int64_t all_taps = std::clamp<int64_t>(phase.taps, 1, kMostTerms);
    in_place_ = chunk_of(all_taps, quotient(kMostTerms, all_taps));
  }

  /// Calls visit(terms) for each chunk of the tile that starts at result `first`, and once if there
  /// are no taps. It may read `count` samples of each run.
  template <class Visit>
  REEL_INLINE void for_each_chunk(const T* x, int64_t first, int64_t count, const Visit& visit) {
    // More rows than this may well fall into the same few sets of the cache.
    constexpr int64_t kMostRowsInPlace = 32;
    const int64_t start = phase_.shift + first * phase_.stride;
    const bool is_in_place = phase_.stride == 1 && channels_ <= kMostRowsInPlace && start >= 0 &&
                             start + count + (phase_.taps - 1) * phase_.dilation <= length_;
    if (!is_in_place && pitch_ == 0) plan_copies();
    const Chunk chunk = is_in_place ? in_place_ : copied_;
    ConvTerms<T>& terms = terms_[is_in_place ? 1 : 0];
    for (int64_t c = 0; c == 0 || (c < channels_ && phase_.taps > 0); c += chunk.channels) {
      for (int64_t k = 0; k == 0 || k < phase_.taps; k += chunk.taps) {
        const Chunk own{std::min(chunk.channels, channels_ - c),
                        std::min(chunk.taps, phase_.taps - k)};
        if (terms.taps != own.taps || terms.count != own.channels * own.taps)
          list(terms, own, is_in_place);
        const int64_t at = start + k * phase_.dilation;
        if (!is_in_place) copy(x + c * length_, own, at);
        const int64_t ahead = is_in_place ? (own.taps - 1) * phase_.dilation : 0;
        coming = {x + c * length_, at + ahead + width_ * phase_.stride, length_,
                  is_in_place ? width_ : pitch_ * phase_.stride, own.channels};
        terms.samples = is_in_place ? x + c * length_ + at : samples_;
        terms.first_weight = c * weight_stride_ + phase_.first_tap + k * phase_.tap_step;
        visit(terms);
      }
    }
  }

  /// What the next tile in time will add to the current chunk's samples.
  RowPrefetcher<T> coming;

 private:
  struct Chunk {
    int64_t channels, taps;
  };

  Chunk chunk_of(int64_t taps, int64_t most_channels) const {
    return {ceil_quotient(channels_, ceil_quotient(channels_, std::max<int64_t>(most_channels, 1))),
            taps};
  }

  void plan_copies() {
    // Neighbouring taps share a row for each remainder of the stride, unless a row each is smaller.
    const int64_t widest = kCapacity / phase_.stride / 16 * 16 - width_ - 1;
    const int64_t all_taps = std::clamp<int64_t>(phase_.taps, 1, kMostTerms);
    shares_rows_ = widest >= 0 && phase_.stride < all_taps && phase_.dilation < width_;
    const int64_t taps =
        std::min(all_taps, shares_rows_ ? widest * phase_.stride / phase_.dilation + 1
                                        : kCapacity / round_up(width_, 16));
    pitch_ =
        round_up(width_ + (shares_rows_ ? (taps - 1) * phase_.dilation / phase_.stride : 0), 16);
    rows_ = shares_rows_ ? phase_.stride : taps;
    copied_ = chunk_of(taps, std::min(kCapacity / (rows_ * pitch_), kMostTerms / taps));
  }

  void list(ConvTerms<T>& terms, Chunk chunk, bool is_in_place) const {
    terms.count = chunk.channels * chunk.taps;
    terms.taps = chunk.taps;
    terms.slides = (is_in_place || shares_rows_) && phase_.stride == 1 && phase_.dilation == 1;
    for (int64_t k = 0; k < chunk.taps; ++k) {
      const int64_t reach = k * phase_.dilation, place = quotient(reach, phase_.stride);
      terms.sample_offsets[k] = is_in_place    ? reach
                                : shares_rows_ ? (reach - place * phase_.stride) * pitch_ + place
                                               : k * pitch_;
      terms.weight_offsets[k] = k * phase_.tap_step;
    }
    const int64_t sample_stride = is_in_place ? length_ : rows_ * pitch_,
                  weight_stride = weight_stride_, count = terms.count;
    for (int64_t k = 0; k < chunk.taps; ++k) {
      int64_t sample = terms.sample_offsets[k], weight = terms.weight_offsets[k];
      for (int64_t term = k + chunk.taps; term < count; term += chunk.taps) {
        terms.sample_offsets[term] = sample += sample_stride;
        terms.weight_offsets[term] = weight += weight_stride;
      }
    }
  }

  REEL_INLINE void copy(const T* x, Chunk chunk, int64_t start) {
    for (int64_t c = 0; c < chunk.channels; ++c) {
      for (int64_t row = 0; row < (shares_rows_ ? rows_ : chunk.taps); ++row) {
        copy_row(samples_ + (c * rows_ + row) * pitch_, x + c * length_,
                 start + row * (shares_rows_ ? 1 : phase_.dilation));
      }
    }
  }

  REEL_INLINE void copy_row(T* REEL_RESTRICT to, const T* REEL_RESTRICT row, int64_t start) const {
    const int64_t stride = phase_.stride;
    const auto steps_to = [&](int64_t end) {
      return std::clamp<int64_t>(stride == 1 ? end - start : ceil_div(end - start, stride), 0,
                                 pitch_);
    };
    const int64_t low = steps_to(0), high = steps_to(length_);
    if (low > 0) std::fill_n(to, low, T(0));
    if (stride == 1) {
      // By hand, since memcpy is slow on some CPUs when its two ends lie alike in their pages.
      constexpr int64_t kPiece = 64 / sizeof(T);
      int64_t i = low;
      for (; i + kPiece <= high; i += kPiece) {
        T* piece = to + i;
        REEL_KEEP_POINTER(piece);
        std::memcpy(piece, row + (start + i), 64);
      }
      if (i < high) std::memcpy(to + i, row + (start + i), (high - i) * sizeof(T));
    } else if (stride == 2) {
      for (int64_t i = low; i < high; ++i) to[i] = row[start + 2 * i];
    } else {
      for (int64_t i = low; i < high; ++i) to[i] = row[start + i * stride];
    }
    if (high < pitch_) std::fill(to + high, to + pitch_, T(0));
  }

  alignas(64) T samples_[kCapacity];
  ConvTerms<T> terms_[2];  // copied, and in place
  ConvPhase phase_;
  Chunk copied_ = {}, in_place_;
  int64_t width_, channels_, length_, weight_stride_, pitch_ = 0, rows_ = 0;
  bool shares_rows_ = false;
};

}  // namespace reel::detail
