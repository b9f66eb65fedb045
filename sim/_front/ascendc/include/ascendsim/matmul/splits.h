// How a product is cut into base tiles and steps, and the user's say in that.
#pragma once

#include "tiling_data.h"

#define ASC_TEXT(...) #__VA_ARGS__
#define ASC_TEXT_OF(...) ASC_TEXT(__VA_ARGS__)

namespace ascendsim::mm {

constexpr int64_t parts(int64_t size, int64_t part) { return (size + part - 1) / part; }
constexpr int64_t up(int64_t size, int64_t unit) { return parts(size, unit) * unit; }
constexpr int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

// What one object may take, in bytes. The defaults serve a tiling that is made at compile time.
struct Room {
  int64_t l1 = 512 << 10, l0a = 64 << 10, l0b = 64 << 10, l0c = (__NPU_ARCH__ == 2201 ? 128 : 256) << 10;
  int64_t result = l0c;  // one tile of C, as 32-bit values
};

inline Room room_of_device() {
  return {device_value("l1_bytes"), device_value("l0a_bytes"), device_value("l0b_bytes"), device_value("l0c_bytes")};
}

// The operands are transposed in squares, so their tiles are whole squares.
constexpr int64_t square(int bits) { return most(16, 256 / bits); }
constexpr int64_t tile_bytes(int64_t rows, int64_t k, int bits) {
  return up(rows, square(bits)) * up(k, square(bits)) * bits / 8;
}
// L1 also holds two rows of the bias, and one of scales.
constexpr int64_t row_bytes(int64_t base_n) { return up(base_n, 16) * 16; }

// The largest length up to `limit` that cuts `size` evenly, unless that is less than half of it.
constexpr int64_t even_cut(int64_t size, int64_t limit, int64_t unit) {
  size = up(size, unit), limit = most(limit / unit, 1) * unit;
  for (int64_t length = least(size, limit); 2 * length >= limit; length -= unit) {
    if (size % length == 0) return length;
  }
  return least(size, limit);
}

// Fills in the fields of one core's work that are not yet positive.
constexpr void complete(TCubeTiling& t, int bits, const Room& room) {
  const int64_t unit = square(bits), results = least(room.l0c, room.result) / 4;
  const int64_t m = t.singleCoreM, n = t.singleCoreN, k = t.singleCoreK,
                k_bytes = up(most(t.baseK, 1), unit) * bits / 8;
  if (t.baseN <= 0) {
    const int64_t rows = t.baseM > 0 ? up(t.baseM, 16) : least(up(m, 16), 128);
    t.baseN = even_cut(n, least(least(256, results / rows), room.l0b / k_bytes), bits < 16 ? unit : 16);
  }
  if (t.baseM <= 0) t.baseM = even_cut(m, least(least(256, results / up(t.baseN, 16)), room.l0a / k_bytes), 16);
  if (t.baseK <= 0) {
    const int64_t a = tile_bytes(t.baseM, unit, bits), b = tile_bytes(t.baseN, unit, bits);
    const int64_t units = least(least(room.l0a / a, room.l0b / b), (room.l1 - row_bytes(t.baseN)) / (a + b)) / 2;
    t.baseK = least(up(k, unit), most(units, 1) * unit);
  }
  const int64_t a = tile_bytes(t.baseM, t.baseK, bits), b = tile_bytes(t.baseN, t.baseK, bits);
  int64_t step = parts(k, t.baseK), buffers = 2;
  if (const int64_t pairs = (room.l1 - row_bytes(t.baseN)) / (a + b); pairs < 2 * step) {
    for (step = 1; 4 * step <= pairs;) step *= 2;
    buffers = pairs < 2 ? 1 : 2;
  }
  for (int32_t* field : {&t.stepM, &t.stepN}) *field = most(*field, 1);
  for (int32_t* field : {&t.stepKa, &t.stepKb}) *field = *field > 0 ? *field : step;
  if (t.depthA1 <= 0) t.depthA1 = buffers * t.stepKa * t.stepM;
  if (t.depthB1 <= 0) t.depthB1 = buffers * t.stepKb * t.stepN;
  if (t.dbL0A <= 0) t.dbL0A = 2 * a <= room.l0a ? 2 : 1;
  if (t.dbL0B <= 0) t.dbL0B = 2 * b <= room.l0b ? 2 : 1;
  if (t.dbL0C <= 0) t.dbL0C = 8 * up(t.baseM, 16) * up(t.baseN, 16) <= room.l0c ? 2 : 1;
}

// Applies -D MATMUL_TILING=name=value,... A kernel's own code may depend on the fields up to baseN, and on the order,
// so only the host changes those.
inline void override_tiling([[maybe_unused]] TCubeTiling& t, [[maybe_unused]] At at) {
#ifdef MATMUL_TILING
#define ASC_FIELD(name) {#name, &t.name},
  const std::map<std::string, int32_t*> fields{ASC_CUBE_TILING(ASC_FIELD)};
#undef ASC_FIELD
  std::istringstream items(ASC_TEXT_OF(MATMUL_TILING));
  for (std::string item; std::getline(items, item, ',');) {
    char name[64], rest;
    int value;
    if (sscanf(item.c_str(), " %63[A-Za-z0-9] = %d %c", name, &value, &rest) != 2 || !fields.count(name) || value < 0) {
      fail("operand", at,
           "MATMUL_TILING has `%s`. Each item is a field of TCubeTiling and a number, as in "
           "baseM=128,depthA1=4",
           item.c_str());
    }
    int32_t* field = fields.at(name);
    if (!in_kernel() || (field > &t.baseN && field != &t.iterateOrder)) *field = value;
  }
#endif
}

}  // namespace ascendsim::mm
