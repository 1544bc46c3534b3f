// A strided operand, taken or given in dense blocks.
#pragma once

#include "kernels/array/fused/cpu_loops.h"
#include "kernels/support/cpu/quotient.h"

namespace reel::detail {

class BlockOperand {
 public:
  /// `room` holds a block and a chunk. A store needs none.
  void open(const Fused& program, const Instruction& instruction, const void* address, char* room) {
    data_ = static_cast<char*>(const_cast<void*>(address));
    axes_ = program.axes + instruction.first_axis;
    last_ = instruction.rank - 1;
    width_ = axes_[last_].size;
    step_ = width_ == 1 ? 1 : axes_[last_].stride;
    bytes_ = size_of(instruction.result());
    room_ = room;
    row_begin_ = row_end_ = 0;
    row_ = data_;
    if (last_ == 0) row_end_ = width_;
    repeated_ = nullptr;
    move_ = nullptr;
    is_overwritten_ = instruction.is_overwritten != 0;
    must_be_dense_ = false;
  }

  void require_dense() { must_be_dense_ = true; }

  /// Blocks that end where a long row does are used in place.
  bool has_long_rows() const { return last_ > 0 && width_ >= 2 * kMapChunk && (step_ & ~1) == 0; }
  int64_t left_in_row(int64_t index) {
    find_row(index);
    return row_end_ - index;
  }

  /// Null unless the block lies dense in the operand.
  char* place_of(int64_t begin, int64_t count) {
    if (step_ != 1 || count > width_ || count > left_in_row(begin)) return nullptr;
    return row_ + (begin - row_begin_) * bytes_;
  }

  MapInput load(int64_t begin, int64_t count, int64_t longest_block) {
    if (const char* place = is_overwritten_ ? nullptr : place_of(begin, count))
      return {place, MapInput::kDense};
    if (step_ == 0 && count <= width_ && count <= left_in_row(begin)) {
      if (repeated_ != row_)
        move({room_, row_, 1, must_be_dense_ ? longest_block : kMapChunk, 0, 1, 0, 0});
      repeated_ = row_;
      return {room_, must_be_dense_ ? MapInput::kDense : MapInput::kNumber};
    }
    if (last_ == 1 && axes_[0].stride == 0 && width_ <= kMapChunk)
      return load_pattern(begin, longest_block);
    repeated_ = nullptr;
    for_each_rectangle(begin, count, [&](char* place, int64_t done, int64_t rows, int64_t width) {
      move({room_ + done * bytes_, place, rows, width, width, 1, row_stride(), step_});
    });
    return {room_, MapInput::kDense};
  }

  void store(const void* values, int64_t begin, int64_t count) {
    for_each_rectangle(begin, count, [&](char* place, int64_t done, int64_t rows, int64_t width) {
      move({place, static_cast<const char*>(values) + done * bytes_, rows, width, row_stride(),
            step_, width, 1});
    });
  }

 private:
  int64_t row_stride() const { return last_ > 0 ? axes_[last_ - 1].stride : 0; }

  void move(const RowMove& rows) {
    if (move_ == nullptr) move_ = find_move_loop(bytes_);
    move_(rows);
  }

  void find_row(int64_t index) {
    if (index >= row_begin_ && index < row_end_) return;
    int64_t row = quotient(index, width_), offset = 0;
    row_begin_ = row * width_;
    row_end_ = row_begin_ + width_;
    rows_left_ = axes_[0].size - row;
    for (int axis = last_ - 1; axis > 0; --axis) {
      const int64_t above = quotient(row, axes_[axis].size),
                    position = row - above * axes_[axis].size;
      if (axis == last_ - 1) rows_left_ = axes_[axis].size - position;
      offset += position * axes_[axis].stride;
      row = above;
    }
    row_ = data_ + (offset + row * axes_[0].stride) * bytes_;
  }

  // One short row that repeats is laid out once, and a block starts somewhere in its first turn.
  MapInput load_pattern(int64_t begin, int64_t longest_block) {
    const bool fits_chunks = quotient(kMapChunk, width_) * width_ == kMapChunk && !must_be_dense_;
    if (repeated_ != room_) {
      const int64_t needed =
          (fits_chunks ? std::min(2 * kMapChunk, longest_block) : longest_block) + width_;
      const int64_t turns = quotient(needed, width_), rest = needed - turns * width_;
      move({room_, data_, turns, width_, width_, 1, 0, step_});
      if (rest > 0) move({room_ + turns * width_ * bytes_, data_, 1, rest, 0, 1, 0, step_});
      repeated_ = room_;
    }
    return {room_ + (begin - quotient(begin, width_) * width_) * bytes_,
            fits_chunks ? MapInput::kPattern : MapInput::kDense};
  }

  template <class Visit>
  void for_each_rectangle(int64_t begin, int64_t count, Visit visit) {
    for (int64_t done = 0; done < count;) {
      const int64_t width = std::min(count - done, left_in_row(begin + done));
      const int64_t rows =
          width == width_ && last_ > 0 ? std::min(quotient(count - done, width), rows_left_) : 1;
      visit(row_ + (begin + done - row_begin_) * step_ * bytes_, done, rows, width);
      done += rows * width;
    }
  }

  char *data_, *room_, *row_;
  const Fused::Axis* axes_;
  const char* repeated_;  // what the room is filled with, if that serves more than one block
  MoveLoop move_;
  int64_t width_, step_, bytes_;
  int64_t row_begin_, row_end_, rows_left_;
  int last_;
  bool is_overwritten_, must_be_dense_;
};

}  // namespace reel::detail
