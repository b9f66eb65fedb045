// Normalisation. Of a tiling, only the shape counts.
#pragma once

#include "base.h"
#include "reductions.h"
#include "tilings.h"

namespace ascendsim {

struct NormRows {
  uint32_t sizes[3];  // rows, the length of one, and their pitch
  void ascendsim_put() const { put(sizes); }
};
template <class Tiling>
NormRows rows_of(const Tiling& t) {
  return {{t.bLength * t.sLength, t.originalHLength, t.hLength}};
}

// Two results that an option may leave out.
template <class T>
struct Both {
  bool used;
  L<T> first, second;
  void ascendsim_put() const {
    open_group(nullptr);
    if (used) put(first), put(second);
    close_group();
  }
};

}  // namespace ascendsim

namespace AscendC {

struct LayerNormConfig {
  bool isNoBeta = false, isNoGamma = false, isOnlyOutput = false, isOutputRstd = true;
};
inline constexpr LayerNormConfig LNCFG_NORM;
struct NormalizeConfig {
  ReducePattern reducePattern = ReducePattern::AR;
  int32_t aLength = -1;
  bool isNoBeta = false, isNoGamma = false, isOnlyOutput = false;
};
inline constexpr NormalizeConfig NLCFG_NORM;
struct LayerNormPara {
  uint32_t aLength, rLength, rLengthWithPadding;
};
struct NormalizePara {
  uint32_t aLength, rLength, rLengthWithPadding;
};
struct LayerNormGradShapeInfo {
  DataFormat dataFormat = DataFormat::ND;
};
struct WelfordUpdateConfig {
  bool isInplace = false;
};
inline constexpr WelfordUpdateConfig WFUPDATE_DEFAULT_CFG;
struct WelfordUpdateParam {
  uint32_t rnLength, abLength, abComputeLength;
  float nRec;
  ASC_FIELDS(rnLength, abLength, abComputeLength, nRec)
};
struct WelfordFinalizeConfig {
  bool isCorrection = false;
};
inline constexpr WelfordFinalizeConfig WFFINALIZE_DEFAULT_CFG;
struct WelfordFinalizePara {
  uint32_t rnLength, abLength, headCount, headCountLength, tailCount, tailCountLength;
  float abRec, rRec, rRecWithCorrection = 0;
  ASC_FIELDS(rnLength, abLength, headCount, headCountLength, tailCount, tailCountLength, abRec, rRec,
             rRecWithCorrection)
};

#define ASC_NORM_TENSORS ASC_L<T> dst, ASC_L<T> mean, ASC_L<T> variance, ASC_L<T> src, ASC_L<T> gamma, ASC_L<T> beta
#define ASC_EPSILON ascendsim::Same<T> epsilon
#define ASC_WEIGHTS(has_gamma, has_beta) \
  dst, src, ascendsim::only_if(has_gamma, gamma), ascendsim::only_if(has_beta, beta), epsilon
#define ASC_BY_PARA                                                           \
  ascendsim::NormRows{{para.aLength, para.rLength, para.rLengthWithPadding}}, \
      ASC_WEIGHTS(!config.isNoGamma, !config.isNoBeta)
#define ASC_WELFORD(T) ASC_L<T> mean, ASC_L<T> variance, ASC_L<T> inMean, ASC_L<T> inVariance
#define ASC_FINALIZE_OPTIONS (ASC_REUSE, const WelfordFinalizeConfig& config = WFFINALIZE_DEFAULT_CFG)

// clang-format off
ASC_LIBRARY(LayerNorm, "", (class T, ASC_REUSE), (ASC_NORM_TENSORS), (ASC_EPSILON, const LayerNormTiling& t),
            ascendsim::rows_of(t), ASC_WEIGHTS(true, true), ascendsim::Both<T>{true, mean, variance}, false)
ASC_LIBRARY(LayerNorm, "", (class U, class T, ASC_REUSE, const LayerNormConfig& config = LNCFG_NORM),
            (ASC_L<T> dst, ASC_L<float> mean, ASC_L<float> rstd, ASC_L<T> src, ASC_L<U> gamma, ASC_L<U> beta, float epsilon),
            (const LayerNormPara& para, const LayerNormSeparateTiling&), ASC_BY_PARA,
            ascendsim::Both<float>{!config.isOnlyOutput, mean, rstd}, config.isOutputRstd)
ASC_LIBRARY(Normalize, "", (class U, class T, ASC_REUSE, const NormalizeConfig& config = NLCFG_NORM),
            (ASC_L<T> dst, ASC_L<float> rstd, ASC_L<float> mean, ASC_L<float> variance, ASC_L<T> src, ASC_L<U> gamma,
             ASC_L<U> beta),
            (float epsilon, const NormalizePara& para), ASC_BY_PARA, ascendsim::only_if(!config.isOnlyOutput, rstd), mean,
            variance)
ASC_LIBRARY(DeepNorm, "", (class T, ASC_REUSE, bool isBasicBlock = false),
            (ASC_L<T> dst, ASC_L<T> mean, ASC_L<T> variance, ASC_L<T> src, ASC_L<T> sublayer, ASC_L<T> beta, ASC_L<T> gamma),
            (ascendsim::Same<T> alpha, ASC_EPSILON, const DeepNormTiling& t), ascendsim::rows_of(t),
            ASC_WEIGHTS(true, true), ascendsim::Both<T>{true, mean, variance}, false, sublayer, alpha)
ASC_LIBRARY(RmsNorm, "", (class T, bool isBasicBlock = false), (ASC_L<T> dst, ASC_L<T> src, ASC_L<T> gamma),
            (ASC_EPSILON, const RmsNormTiling& t), ascendsim::rows_of(t), dst, src, gamma, epsilon)
ASC_LIBRARY(BatchNorm, "", (class T, ASC_REUSE, bool isBasicBlock = false), (ASC_NORM_TENSORS),
            (ASC_EPSILON, const BatchNormTiling& t), ascendsim::NormRows{{t.originalBLength, t.meanVarSize, t.meanVarSize}},
            dst, src, gamma, beta, epsilon, mean, variance)
ASC_LIBRARY(GroupNorm, "", (class T, ASC_REUSE), (ASC_NORM_TENSORS), (ASC_EPSILON, const GroupNormTiling& t), t, dst, src,
            gamma, beta, epsilon, mean, variance)
ASC_LIBRARY(LayerNormGrad, "", (class T, ASC_REUSE),
            (ASC_L<T> dst, ASC_L<T> normalised, ASC_L<T> grad, ASC_L<T> src, ASC_L<T> variance, ASC_L<T> mean, ASC_L<T> gamma),
            (ASC_EPSILON, const LayerNormGradTiling& t, const LayerNormGradShapeInfo& = {}), ascendsim::rows_of(t), dst,
            normalised, grad, src, epsilon, variance, mean, gamma)
ASC_LIBRARY(LayerNormGradBeta, "", (class T, ASC_REUSE), (ASC_L<T> gamma, ASC_L<T> beta, ASC_L<T> normalised, ASC_L<T> grad),
            (const LayerNormGradBetaTiling& t), ascendsim::rows_of(t), gamma, beta, normalised, grad)
ASC_LIBRARY(WelfordUpdate, "", (class T, class U, ASC_REUSE, const WelfordUpdateConfig& config = WFUPDATE_DEFAULT_CFG),
            (ASC_WELFORD(U), ASC_L<T> src), (const WelfordUpdateParam& para), para, src, mean, variance,
            inMean, inVariance)
ASC_LIBRARY(WelfordFinalize, "", ASC_FINALIZE_OPTIONS, (ASC_WELFORD(float)), (const WelfordFinalizePara& para), para,
            config.isCorrection, ascendsim::only_if(false, mean), mean, variance, inMean, inVariance)
ASC_LIBRARY(WelfordFinalize, "", ASC_FINALIZE_OPTIONS, (ASC_WELFORD(float), ASC_L<int32_t> counts),
            (const WelfordFinalizePara& para), para, config.isCorrection, ascendsim::only_if(true, counts), mean, variance,
            inMean, inVariance)
// clang-format on

}  // namespace AscendC
