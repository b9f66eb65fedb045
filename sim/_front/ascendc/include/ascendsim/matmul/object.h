// A `Matmul` apart from its types: the shapes that it has been told, and where it is in its tiles.
#pragma once

#include "batches.h"
#include "cube.h"
#include "requests.h"

namespace ascendsim::mm {

// What the template parameters say.
struct Kind {
  CubeFormat a, b, c;
  Data sums, result;  // only their types
  int bits;
  bool a_in_l1, b_in_l1, c_in_ub, is_shared;
  LayoutMode layouts[3];
  bool is_served;
};

class Object {
 public:
  Kind kind;
  Job job;
  Cube cube;
  Data async_area;
  const char* workspace = nullptr;
  int peers = 1;  // this and the objects that will be started after it, which share what is left of L1

  // Takes the fields that `cube.t` lacks from `given`. Starting again keeps the buffers, if the tiles still fit them.
  void start(const TCubeTiling* given, Pool* pool, At at) {
    if (is_idle()) return;
    if (!placed_) constant_ = cube.t;
    TCubeTiling t = constant_;
#define ASC_FIELD(name) t.name = t.name > 0 || !given ? t.name : given->name;
    ASC_CUBE_TILING(ASC_FIELD)
#undef ASC_FIELD
    if (given && given->M > 0) t.M = given->M, t.N = given->N, t.Ka = given->Ka, t.Kb = given->Kb;
    org_ = {t.M, t.N, t.Ka, t.Kb > 0 ? t.Kb : t.Ka, 0};
    for (auto [single, whole] : {std::pair{&t.singleCoreM, t.M}, {&t.singleCoreN, t.N}, {&t.singleCoreK, t.Ka}}) {
      if (*single <= 0) *single = whole;
    }
    if (least(least(t.singleCoreM, t.singleCoreN), t.singleCoreK) <= 0) {
      fail("operand", at,
           "Matmul: its tiling has no shape. Pass the TCubeTiling that GetTiling filled, or set M, N and Ka");
    }
    job.m = t.singleCoreM, job.n = t.singleCoreN, job.k = t.singleCoreK;
    restart(at);
    if (placed_ && t.baseM == cube.t.baseM && t.baseN == cube.t.baseN)
      return void(cube.t.iterateOrder = t.iterateOrder);
    if (placed_ && kind.is_served) fail("unsupported", at, "Matmul: a vec unit cannot change baseM or baseN with Init");
    place(t, given && given->isBias, pool, at);
  }

  // Where the cube runs the calls itself, they do nothing on a vec unit.
  bool is_idle() const { return block.on_cube == kind.is_served; }

  void set_operand(bool is_b, const Data& data, bool transposed, At at) {
    if (is_idle() && !data.in_gm) return;
    if (!data.in_gm &&
        !data.in(kind.is_served && !(is_b ? kind.b_in_l1 : kind.a_in_l1) ? Hardware::UB : Hardware::L1)) {
      fail("operand", at,
           "SetTensor%c: a LocalTensor must be where its MatmulType says: in TSCM, or for a vec unit in UB",
           "AB"[is_b]);
    }
    sources_[is_b] = {data, transposed};
    restart(at);
    if (data.in(Hardware::UB) && placed_) operand(is_b, at);
  }
  void set_bias(const Data& data, At at) {
    if (is_idle() && !data.in_gm) return;
    if (data.type && !data.in_gm && !(kind.is_served && data.in(Hardware::UB))) {
      fail("unsupported", at, "SetBias: ascendsim takes a bias in GM, or in UB from a vec unit");
    }
    job.bias = data.type && !data.in_gm ? staged('b', data, 1, job.n, job.n, at) : data;
  }
  void set_original(int m, int n, int ka, int kb, int kc) { org_ = {m, n, ka, kb, kc}, has_own_shape_ = true; }
  void set_shape(int m, int n, int k, At at) {
    for (auto [size, given] : {std::pair{&job.m, m}, {&job.n, n}, {&job.k, k}}) *size = given < 0 ? *size : given;
    restart(at);
  }

  bool iterate(bool adds, bool is_async, At at) {
    if (is_idle()) return false;
    // Iterate<false> may be called once for all its tiles, or once for each.
    if (is_async && next_ == 1 && ahead_ > 1 && taken_ == ahead_) next_ = 0;
    if (next_ == 0) prepare(at);
    if (next_ >= cube.tiles(job)) return next_ = 0, false;
    tile_ = cube.tile(job, next_++);
    if (!kind.is_served) return cube.multiply(job, tile_, adds, true, false, at), true;
    if (is_async && kind.c_in_ub) return next_ > 1 || (run_ahead(at), true);
    // The sum is made when it is fetched, so that the other vec unit never finds L0C taken.
    if (!adds) sum_.clear();
    return sum_.push_back(job), true;
  }

  void get_tile(const Data& to, uint8_t atomic, bool is_packed, At at) {
    if (is_idle()) return;
    if (taken_ < ahead_) {
      const Tile tile = cube.tile(job, taken_);
      return to_ub(to, next_ahead(at), tile.rows, tile.cols, 0, at);
    }
    if (kind.is_served ? sum_.empty() : !cube.holds_result)
      fail("operand", at, "GetTensorC: there is no tile to get. Call Iterate first");
    Target target = target_in(to, atomic, is_packed, at);
    if (!kind.is_served) return cube.store(job, tile_, target, at);
    const Target whole = target;
    const bool is_staged = goes_through_gm(target, tile_.rows, tile_.cols);
    if (is_staged) target = {stage_result(tile_.rows, tile_.cols, at), kind.c, 0, true};
    ask(&REPLY, !to.in_gm && !is_staged, at, [&] {
      for (const Job& part : sum_) cube.multiply(part, tile_, true, false, sum_.size() == 1, at);
      cube.store(job, tile_, target, at);
    });
    sum_.clear(), await(REPLY, at);
    if (!is_staged) return;
    const bool is_nz = kind.c == CubeFormat::NZ;
    const int64_t offset =
        is_nz ? tile_.col * whole.pitch + tile_.row * cube.group(to) : tile_.row * whole.pitch + tile_.col;
    to_ub(to[is_packed ? 0 : offset], target.data, tile_.rows, tile_.cols, is_packed ? 0 : whole.pitch, at);
  }

  // After Iterate<false>: the next tile, in the workspace.
  Data next_ahead(At at) {
    if (taken_ == ahead_) fail("operand", at, "GetTensorC: there is no tile to get. Call Iterate<false> first");
    await(TILE, at), has_loaded_ = true;
    return ahead_area_[taken_++ * cube.t.baseM * cube.t.baseN];
  }

  void iterate_all(const Data& to, uint8_t atomic, bool is_packed, bool is_sync, bool will_wait, At at) {
    if (is_idle()) return;
    restart(at), prepare(at);
    Target target = target_in(to, atomic, is_packed, at);
    const auto work = [&] {
      int64_t done = 0;
      for (int64_t i = 0; i < cube.tiles(job); ++i) {
        const Tile tile = cube.tile(job, i);
        Target own = target;
        if (is_packed) own.data = own.data[std::exchange(done, done + tile.rows * tile.cols)];
        cube.multiply(job, tile, false, true, true, at), cube.store(job, tile, own, at);
      }
    };
    if (!kind.is_served) return work();
    const int64_t pitch = target.pitch;
    const bool is_staged = goes_through_gm(target, job.m, job.n), waits = is_sync || is_staged;
    if (is_staged) target = {stage_result(job.m, job.n, at), kind.c, cube.own_pitch(to, kind.c, job.m, job.n), false};
    const bool is_owed = !waits && (will_wait || !to.in_gm);
    ask(waits ? &REPLY : is_owed ? &DONE : nullptr, !to.in_gm && !is_staged, at, work);
    owed_ += is_owed;
    if (waits) await(REPLY, at);
    if (is_staged) to_ub(to, target.data, job.m, job.n, pitch, at);
  }
  void wait_for_all(At at) {
    if (owed_) --owed_, await(DONE, at);
  }

  // One request. Its matrices are multiplied in turn, and each loop has a reply if it `will_wait`.
  void iterate_batches(const Data& to, const Batches& batches, uint8_t atomic, bool is_sync, bool will_wait, At at) {
    if (is_idle()) return;
    wait_for_batches(at), restart(at), prepare(at);
    const TCubeTiling& t = cube.t;
    const int64_t count = most(batches.a, batches.b);
    const Stack a{kind.layouts[0], t.ALayoutInfoB, t.ALayoutInfoS, t.ALayoutInfoN * t.ALayoutInfoG, t.ALayoutInfoD},
        b{kind.layouts[1], t.BLayoutInfoB, t.BLayoutInfoS, t.BLayoutInfoN * t.BLayoutInfoG, t.BLayoutInfoD},
        c{kind.layouts[2], t.CLayoutInfoB, t.CLayoutInfoS1, t.CLayoutInfoN * t.CLayoutInfoG, t.CLayoutInfoS2};
    if (!batches.a || !batches.b || count % batches.a || count % batches.b)
      fail("operand", at, "Matmul: of batchA and batchB, one must be a multiple of the other, and neither 0");
    if (!a.is_described() || !b.is_described() || !c.is_described())
      fail("operand", at, "Matmul: the tiling lacks a layout's axes. Call SetALayout, SetBLayout and SetCLayout");
    if (t.CLayoutInfoG < most(t.ALayoutInfoG, t.BLayoutInfoG) || kind.c == CubeFormat::NZ || !sources_[0].data.in_gm ||
        !sources_[1].data.in_gm)
      fail("unsupported", at, "Matmul: ascendsim takes batches from GM, with no sum over G and no result in NZ");
    const auto nth = [&](const Stack& stack, const Operand& x, int64_t i, int64_t length, int64_t step) {
      return stack.matrix(x, i, x.k_in_rows ? length : job.k, x.k_in_rows ? job.k : length, step);
    };
    const auto result = [&](int64_t i) { return c.matrix({to, kind.c}, i, job.m, job.n, 0); };
    const Target whole = target_in(to, atomic, false, at);
    const auto work = [&] {
      for (int64_t i = 0; i < batches.loops * count; ++i) {
        Job own = job;
        own.a = nth(a, job.a, i * batches.a / count, job.m, batches.step_a);
        own.b = nth(b, job.b, i * batches.b / count, job.n, batches.step_b);
        if (cube.config.isBiasBatch) own.bias = job.bias[i * job.n];
        for (int64_t j = 0; j < cube.tiles(own); ++j) {
          const Tile tile = cube.tile(own, j);
          cube.multiply(own, tile, false, true, true, at);
          cube.store(own, tile, {result(i).data, kind.c, result(i).pitch, false, whole.atomic}, at);
        }
        cube.forget_operands(at);
        if (kind.is_served && (is_sync || will_wait) && (i + 1) % count == 0) answer(BATCH, at);
      }
    };
    if (!kind.is_served) return work();
    ask(nullptr, false, at, work);
    for (int64_t loop = batches.loops; loop-- && (is_sync || will_wait);) batches_.push_back(result(loop * count).data);
    if (is_sync) wait_for_batches(at);
  }
  Data next_batch(At at) {
    if (batches_.empty())
      fail("operand", at, "GetBatchTensorC: there is no batch to get. Call IterateNBatch<false> first");
    const Data first = batches_.back();
    return await(BATCH, at), batches_.pop_back(), first;
  }
  void wait_for_batches(At at) {
    while (!batches_.empty()) next_batch(at);
  }

  void end(At at) {
    if (is_idle()) return;
    wait_for_batches(at), restart(at), sum_.clear();
    if (!kind.is_served) cube.finish(at);
  }

 private:
  static constexpr const char *REPLY = "reply", *TILE = "next tile", *DONE = "end of IterateAll", *BATCH = "next batch";
  struct Source {
    Data data;
    bool transposed;
    Operand copy;  // of one in UB, with the sizes that it was made for
    int64_t rows, cols;
  };
  struct Count {
    int objects;
  };
  struct {
    int64_t m, n, ka, kb, kc;
  } org_;
  TCubeTiling constant_;
  Source sources_[2] = {};
  std::vector<Job> sum_;
  std::vector<Data> batches_;  // whose replies have not been waited for, the last first
  Tile tile_;
  Data ahead_area_;
  int64_t next_ = 0, ahead_ = 0, taken_ = 0, owed_ = 0;
  int number_ = 0;
  bool placed_ = false, has_own_shape_ = false, has_loaded_ = false;

  void place(TCubeTiling t, bool has_bias, Pool* pool, At at) {
    const MatmulConfig& config = cube.config;
    const char* lacked = config.isPartialOutput                         ? "isPartialOutput"
                         : config.intraBlockPartSum                     ? "intraBlockPartSum"
                         : config.enableMixDualMaster && kind.is_served ? "enableMixDualMaster"
                                                                        : nullptr;
    if (lacked) fail("unsupported", at, "Matmul: ascendsim does not simulate %s", lacked);
    auto& count = unit_state<Count>();
    int64_t& used = pool && !kind.is_served ? pool->next[int(Hardware::L1)] : unit_state<VecL1>().low_bytes;
    Room room = room_of_device();
    room.l1 = (room.l1 - used - unit_state<VecL1>().high_bytes) / peers;
    override_tiling(t, at), complete(t, kind.bits, room);
    if (t.baseM % 16 && t.baseM < job.m || t.baseN % 16 && t.baseN < job.n ||
        t.baseK % most(256 / kind.bits, 8) && t.baseK < job.k) {
      fail("alignment", at, "Matmul: the base tile is %d x %d x %d, but it must be whole fractals", t.baseM, t.baseN,
           t.baseK);
    }
    cube.t = t, placed_ = true, number_ = count.objects++;
    cube.place(
        kind.sums, kind.bits, !kind.a_in_l1, !kind.b_in_l1, has_bias || peers > 1, room.l1,
        [&](int64_t bytes) { return std::exchange(used, used + bytes); }, at);
    const TCubeTiling& now = cube.t;
    const int32_t shown[] = {now.singleCoreM, now.singleCoreN, now.singleCoreK, now.baseM,       now.baseN,  now.baseK,
                             now.depthA1,     now.depthB1,     now.stepM,       now.stepN,       now.stepKa, now.stepKb,
                             now.dbL0A,       now.dbL0B,       now.dbL0C,       now.iterateOrder};
    const char* ignored = config.doMTE2Preload                                 ? "doMTE2Preload"
                          : config.enableKdimReorderLoad                       ? "enableKdimReorderLoad"
                          : config.scheduleType != ScheduleType::INNER_PRODUCT ? "scheduleType"
                          : config.doIBShareNorm                               ? "the IBShare template"
                                                                               : "";
    if (!block.index && !block.sub_block)
      record("Matmul/tiling", at, number_, peers, shown, now.depthA1 < t.depthA1 || now.depthB1 < t.depthB1, ignored);
  }

  void restart(At at) {
    next_ = 0;
    for (; taken_ < ahead_; ++taken_) await(TILE, at);
    if (placed_ && !kind.is_served) cube.forget_operands(at);
  }

  void prepare(At at) {
    if (!placed_) fail("operand", at, "Matmul: this object has no tiling. Call REGIST_MATMUL_OBJ or Init first");
    job.a = operand(false, at), job.b = operand(true, at);
  }

  Operand operand(bool is_b, At at) {
    Source& source = sources_[is_b];
    if (!source.data.type)
      fail("operand", at, "Matmul: this object has no %c. Call SetTensor%c first", "AB"[is_b], "AB"[is_b]);
    const CubeFormat format = is_b ? kind.b : kind.a;
    const bool k_in_rows = (source.transposed != (format == CubeFormat::COLUMN_MAJOR)) == is_b,
               is_nz = format == CubeFormat::NZ;
    int64_t rows = is_b ? job.n : job.m, cols = job.k, org_rows = is_b ? org_.n : org_.m,
            org_cols = is_b ? org_.kb : org_.ka;
    if (!k_in_rows) std::swap(rows, cols), std::swap(org_rows, org_cols);
    if (!source.data.in_gm && !has_own_shape_) org_rows = rows, org_cols = cols;
    if (source.data.in(Hardware::L1)) return {source.data, CubeFormat::NZ, k_in_rows, up(org_rows, 16)};
    if (source.data.in_gm)
      return {source.data, is_nz ? format : CubeFormat::ND, k_in_rows, is_nz ? up(org_rows, 16) : org_cols};
    if (!source.copy.data.type || source.rows != rows || source.cols != cols) {
      const int64_t c0 = source.data.c0(), pitch = is_nz ? up(org_rows, 16) : up(org_cols, c0);
      const Data copy = is_nz ? staged("AB"[is_b], source.data, parts(cols, c0), rows * c0, pitch * c0, at)
                              : staged("AB"[is_b], source.data, rows, cols, pitch, at);
      source.copy = {copy, is_nz ? format : CubeFormat::ND, k_in_rows, pitch}, source.rows = rows, source.cols = cols;
    }
    return source.copy;
  }

  Data area(char purpose, const Data& like, int64_t elements, At at) {
    return unit_state<Staging>().area(workspace, like, {number_, purpose, sum_.size()}, elements, at);
  }
  Data staged(char purpose, const Data& data, int64_t rows, int64_t cols, int64_t pitch, At at) {
    const Data copy = area(purpose, data, rows * pitch, at);
    const int64_t bytes = cols * data.bits / 8, gap = pitch * data.bits / 8 - bytes;
    record("DataCopyPad/out", at, copy, data,
           gap ? AscendC::DataCopyExtParams(rows, bytes, gap / 32, gap, 0)
               : AscendC::DataCopyExtParams(1, rows * bytes, 0, 0, 0),
           false);
    return copy;
  }
  Data stage_result(int64_t rows, int64_t cols, At at) { return area('C', kind.result, rows * up(cols, 32), at); }

  Target target_in(const Data& to, uint8_t atomic, bool is_packed, At at) const {
    if (atomic > 3)
      fail("operand", at, "Matmul: enAtomic is %d. It is 0, or 1 to add, 2 for the maximum or 3 for the minimum",
           atomic);
    if (kind.is_served && !to.in_gm && !to.in(Hardware::UB))
      fail("unsupported", at, "Matmul: a vec unit's result goes to GM or UB");
    const bool is_whole = to.in_gm || has_own_shape_ && org_.kc > 0;
    const int64_t cols = org_.kc > 0 ? org_.kc : is_whole ? org_.n : job.n;
    return {to, kind.c, cube.own_pitch(to, kind.c, to.in_gm ? org_.m : job.m, cols), is_packed, atomic};
  }

  // FIX reaches UB only on a chip that has the path, and only rows that start on blocks.
  bool goes_through_gm(const Target& to, int64_t rows, int64_t cols) const {
    static const bool has_path = device_value("l0c_to_ub");
    const int64_t pitch = to.is_packed ? cube.own_pitch(to.data, kind.c, rows, cols) : to.pitch;
    return !to.data.in_gm && !(has_path && (kind.c == CubeFormat::NZ || pitch % to.data.c0() == 0));
  }

  // From a packed matrix in GM. A `pitch` of 0 keeps it packed.
  void to_ub(const Data& to, const Data& from, int64_t rows, int64_t cols, int64_t pitch, At at) {
    if (to.in_gm)
      fail("unsupported", at, "GetTensorC: after Iterate<false>, a result that is declared in UB goes to UB");
    int64_t lines = kind.c == CubeFormat::COLUMN_MAJOR ? cols : rows, length = cube.own_pitch(to, kind.c, rows, cols);
    if (const int64_t width = cube.group(to); kind.c == CubeFormat::NZ)
      lines = parts(cols, width), length *= width, pitch *= width;
    if (!pitch || pitch == length) length *= std::exchange(lines, 1), pitch = length;
    if (lines > 1 && pitch % to.c0()) {
      fail("alignment", at,
           "Matmul: rows of %lld elements do not start on blocks of UB. Use CubeFormat::ND_ALIGN, or enSequentialWrite",
           (long long)pitch);
    }
    const AscendC::DataCopyExtParams params(lines, length * to.bits / 8, 0, (pitch - length) / to.c0(), 0);
    record("DataCopyPad/in", at, to, from, params, AscendC::DataCopyPadParams(), false);
    has_loaded_ = true;
  }

  // Iterate<false>: the cube makes every tile, and the vec unit takes them from a workspace as they come.
  void run_ahead(At at) {
    for (; taken_ < ahead_; ++taken_) await(TILE, at);
    const int64_t count = cube.tiles(job), size = cube.t.baseM * cube.t.baseN;
    ahead_area_ = async_area.type ? async_area : area('W', kind.result, count * size, at);
    ahead_area_.type = kind.result.type, ahead_area_.bits = kind.result.bits;
    ask(nullptr, false, at, [&] {
      for (int64_t i = 0; i < count; ++i) {
        const Tile tile = cube.tile(job, i);
        cube.multiply(job, tile, false, true, true, at),
            cube.store(job, tile, {ahead_area_[i * size], kind.c, 0, true}, at);
        answer(TILE, at);
      }
    });
    taken_ = 0, ahead_ = count;
  }

  // With A and B both shared the two vec units ask for the same product, and it is made once.
  bool is_joint() const { return kind.is_shared && block.ratio == 2; }
  void await(const char* what, At at) const { Message{what, block.sub_block, number_}.wait(at); }
  void answer(const char* what, At at) const {
    for (int lane = block.sub_block; lane <= block.sub_block + is_joint(); ++lane)
      Message{what, lane, number_}.set(PIPE_FIX, at);
  }

  // The cube may overwrite what the unit was loading from the workspace, or a tensor in UB that it was using.
  template <class Work>
  void ask(const char* const* reply, bool writes_ub, At at, Work work) {
    if (std::exchange(has_loaded_, false) || writes_ub) Flag{"loads", 0, false}.order(PIPE_MTE2, PIPE_MTE3, at);
    if (writes_ub) Flag{"vector work", 0, false}.order(PIPE_V, PIPE_MTE3, at);
    const Message joined{"second request", 1, number_};
    if (is_joint() && block.sub_block) return joined.set(PIPE_MTE3, at);
    const Request request(at);
    if (is_joint()) joined.wait(at);
    work(), cube.finish(at);
    if (reply) answer(*reply, at);
  }
};

}  // namespace ascendsim::mm
