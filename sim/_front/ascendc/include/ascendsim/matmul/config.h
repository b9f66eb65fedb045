// What a `Matmul` is told at compile time.
#pragma once

#include "splits.h"

enum class CubeFormat { ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR, ROW_MAJOR = ND, COLUMN_MAJOR = 8 };
enum class LayoutMode { NONE, BSNGD, SBNGD, BNGS1S2, NORMAL };
enum class BatchMode { NONE, BATCH_LESS_THAN_L1, BATCH_LARGE_THAN_L1, SINGLE_LARGE_THAN_L1 };
enum class BatchOutMode { SINGLE_BATCH, MULTI_BATCH, DYNAMIC };
enum class IterateOrder { ORDER_M, ORDER_N, UNDEF };
enum class ScheduleType { INNER_PRODUCT, OUTER_PRODUCT };
enum class MatmulConfigMode { CONFIG_NORM, CONFIG_MDL, CONFIG_SPECIALMDL, CONFIG_IBSHARE };
enum IterateMode : uint8_t {
  ITERATE_MODE_NORMAL = 1,
  ITERATE_MODE_ALL = 2,
  ITERATE_MODE_BATCH = 4,
  ITERATE_MODE_N_BATCH = 8,
  ITERATE_MODE_DEFAULT = 15
};

struct MatmulConfig {
  bool doNorm = true, doBasicBlock = false, doMultiDataLoad = false;
  uint32_t basicM = 0, basicN = 0, basicK = 0;
  bool intrinsicsCheck = false, isNBatch = false, enVecND2NZ = false, doSpecialBasicBlock = false;
  uint32_t doMTE2Preload = 0, singleCoreM = 0, singleCoreN = 0, singleCoreK = 0, stepM = 0, stepN = 0, baseMN = 0,
           singleCoreMN = 0;
  bool enUnitFlag = true, isPerTensor = false, hasAntiQuantOffset = false, doIBShareNorm = false, doSpecialMDL = false,
       enableInit = true;
  BatchMode batchMode = BatchMode::NONE;
  bool enableEnd = true, enableGetTensorC = true, enableSetOrgShape = true, enableSetBias = true, enableSetTail = true,
       enableQuantVector = true, enableSetDefineData = true;
  uint8_t iterateMode = ITERATE_MODE_DEFAULT;
  bool enableReuse = true, enableUBReuse = true, enableL1CacheUB = false, intraBlockPartSum = false;
  IterateOrder iterateOrder = IterateOrder::UNDEF;
  ScheduleType scheduleType = ScheduleType::INNER_PRODUCT;
  bool enableDoubleCache = false, isBiasBatch = true, enableStaticPadZeros = false, isPartialOutput = false,
       enableMixDualMaster = false, isA2B2Shared = false, isEnableChannelSplit = false, enableKdimReorderLoad = false,
       isCO1Shared = false;
  uint32_t sharedCO1BufferSize = 64 << 10;
  BatchOutMode bmmOutMode = BatchOutMode::SINGLE_BATCH;
  bool enableL1BankConflictOptimise = false, enableRelu = false;
};

// The parameters without a name make no difference here.
constexpr MatmulConfig GetNormalConfig(bool = false, bool = false, bool = false, BatchMode = {}, bool = true,
                                       IterateOrder order = IterateOrder::UNDEF, ScheduleType schedule = {},
                                       bool unitFlag = true, bool dualMaster = false, BatchOutMode = {}) {
  MatmulConfig config;
  config.iterateOrder = order, config.scheduleType = schedule, config.enUnitFlag = unitFlag,
  config.enableMixDualMaster = dualMaster;
  return config;
}
constexpr MatmulConfig GetMDLConfig(bool = false, bool = false, uint32_t preload = 0, bool = false, bool = false,
                                    bool = false, bool unitFlag = false, bool = true, bool = true, bool = false,
                                    bool dualMaster = false, bool reorder = false) {
  MatmulConfig config;
  config.doNorm = false, config.doMultiDataLoad = true, config.doMTE2Preload = preload, config.enUnitFlag = unitFlag;
  config.enableMixDualMaster = dualMaster, config.enableKdimReorderLoad = reorder;
  return config;
}
constexpr MatmulConfig GetSpecialMDLConfig(bool = false, bool = false, uint32_t preload = 0, bool = false, bool = false,
                                           bool = false) {
  return GetMDLConfig(false, false, preload);
}
constexpr MatmulConfig GetIBShareNormConfig(bool = false, bool = false, bool = false, BatchMode = {}, bool = false,
                                            bool unitFlag = true) {
  MatmulConfig config;
  config.doNorm = false, config.doIBShareNorm = true, config.enUnitFlag = unitFlag;
  return config;
}
constexpr MatmulConfig GetBasicConfig(uint32_t m, uint32_t n, uint32_t k, bool = false, bool = false, BatchMode = {}) {
  MatmulConfig config;
  config.doNorm = config.enUnitFlag = false, config.doBasicBlock = true, config.basicM = m, config.basicN = n,
  config.basicK = k;
  return config;
}
inline constexpr MatmulConfig CFG_NORM = GetNormalConfig(), CFG_MDL = GetMDLConfig(),
                              MM_CFG_BB = GetBasicConfig(128, 128, 128), CFG_IBSHARE_NORM = GetIBShareNormConfig();

struct MatmulShapeParams {
  uint32_t singleCoreM, singleCoreN, singleCoreK, basicM, basicN, basicK;
  constexpr void ascendsim_set(MatmulConfig& c) const {
    c.singleCoreM = singleCoreM, c.singleCoreN = singleCoreN, c.singleCoreK = singleCoreK;
    c.basicM = basicM, c.basicN = basicN, c.basicK = basicK;
  }
};

struct MatmulBatchParams {
  bool isNBatch;
  BatchMode batchMode;
  bool isBiasBatch = true;
  BatchOutMode bmmOutMode = BatchOutMode::SINGLE_BATCH;
  constexpr void ascendsim_set(MatmulConfig& c) const { c.isBiasBatch = isBiasBatch; }
};

struct MatmulFuncParams {
  bool intrinsicsLimit, enVecND2NZ, enableDoubleCache, enableL1CacheUB;
  uint32_t doMTE2Preload;
  IterateOrder iterateOrder;
  ScheduleType scheduleType;
  bool enableReuse = true, enableUBReuse, isPartialOutput = false, isA2B2Shared = false, isEnableChannelSplit = false,
       enableKdimReorderLoad = false, enableL1BankConflictOptimise = false;
  constexpr void ascendsim_set(MatmulConfig& c) const {
    c.doMTE2Preload = doMTE2Preload, c.iterateOrder = iterateOrder, c.scheduleType = scheduleType;
    c.isPartialOutput = isPartialOutput, c.isEnableChannelSplit = isEnableChannelSplit,
    c.enableKdimReorderLoad = enableKdimReorderLoad;
  }
};

template <MatmulConfigMode mode, class... Params>
constexpr MatmulConfig GetMMConfig(const Params&... params) {
  MatmulConfig config = mode == MatmulConfigMode::CONFIG_NORM      ? CFG_NORM
                        : mode == MatmulConfigMode::CONFIG_IBSHARE ? CFG_IBSHARE_NORM
                                                                   : CFG_MDL;
  (params.ascendsim_set(config), ...);
  return config;
}

struct MatmulApiStaticTiling : TCubeTiling {
  MatmulConfig cfg;
};

namespace AscendC {

using ::CFG_IBSHARE_NORM, ::CFG_MDL, ::CFG_NORM, ::CubeFormat, ::GetMDLConfig, ::GetMMConfig, ::GetNormalConfig,
    ::LayoutMode, ::MatmulApiStaticTiling, ::MatmulConfig, ::TCubeTiling;

template <TPosition position, CubeFormat layoutInMemory, class Type, bool transposes = false,
          LayoutMode batches = LayoutMode::NONE, bool shared = false, TPosition source = TPosition::GM>
struct MatmulType {
  using T = Type;
  static constexpr TPosition pos = position, srcPos = source;
  static constexpr CubeFormat format = layoutInMemory;
  static constexpr bool isTrans = transposes, ibShare = shared;
  static constexpr LayoutMode layout = batches;
};

// Without a core's shape, the steps in L1 are left to the tiling that the kernel is given.
template <class A, class B, class C, class Bias>
constexpr MatmulApiStaticTiling GetMatmulApiTiling(const MatmulConfig& config,
                                                   int32_t l1Bytes = ascendsim::mm::Room().l1) {
  MatmulApiStaticTiling t{{}, config};
  t.usedCoreNum = 1, t.isBias = config.enableSetBias, t.iterateOrder = config.iterateOrder == IterateOrder::ORDER_N;
  t.baseM = config.basicM, t.baseN = config.basicN, t.baseK = config.basicK;
  t.M = t.singleCoreM = config.singleCoreM, t.N = t.singleCoreN = config.singleCoreN;
  t.Ka = t.Kb = t.singleCoreK = config.singleCoreK;
  if (t.M && t.N && t.Ka) ascendsim::mm::complete(t, ascendsim::Element<typename A::T>::bits, {l1Bytes});
  return t;
}

}  // namespace AscendC
