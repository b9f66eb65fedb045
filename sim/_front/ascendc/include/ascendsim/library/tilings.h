// The library's tiling structs. Programs copy them about as bytes and may fill them by hand, so they keep their fields.
#pragma once

#include "../core/record.h"

namespace AscendC::tiling {

struct SoftMaxTiling {
  uint32_t srcM{}, srcK{}, srcSize{}, outMaxM{}, outMaxK{}, outMaxSize{}, splitM{}, splitK{}, splitSize{}, reduceM{},
      reduceK{}, reduceSize{}, rangeM{}, tailM{}, tailSplitSize{}, tailReduceSize{};
};
struct LogSoftMaxTiling : SoftMaxTiling {};
struct RmsNormTiling {
  uint32_t bLength{}, sLength{}, hLength{}, originalHLength{};
  float reciprocalOfHLength{};
  uint32_t mainBshLength{}, mainBsLength{}, mainBsLengthAlign{}, loopRound{}, inputTailPos{}, tailBshLength{},
      tailBsLength{};
};
struct LayerNormTiling {
  uint32_t bLength{}, sLength{}, hLength{}, originalHLength{}, inputXSize{}, meanVarSize{}, numberOfTmpBuf{},
      meanTmpTensorPos{}, meanTmpTensorSize{}, varianceTmpTensorPos{}, varianceTmpTensorSize{}, tmpBufSize{},
      oneTmpSize{}, firstTmpStartPos{}, secondTmpStartPos{}, thirdTmpStartPos{}, loopRound{}, inputRoundSize{},
      inputTailSize{}, inputTailPos{}, meanVarRoundSize{}, meanVarTailSize{}, meanVarTailPos{}, bshCurLength{},
      bsCurLength{};
  float lastDimValueBack{};
};
struct LayerNormSeparateTiling {
  uint32_t aLength{}, rLength{}, halfAddRepeatTimes{}, rHeadLength{};
  float k2Rec{}, k2RRec{};
  uint32_t inputXSize{}, meanVarSize{}, numberOfTmpBuf{}, varianceTmpTensorPos{}, varianceTmpTensorSize{}, tmpBufSize{},
      oneTmpSize{}, firstTmpStartPos{}, secondTmpStartPos{}, thirdTmpStartPos{}, loopRound{}, inputRoundSize{},
      inputTailSize{}, inputTailPos{}, meanVarRoundSize{}, meanVarTailSize{}, meanVarTailPos{}, arCurLength{},
      aCurLength{};
  float rValueBack{};
};
struct LayerNormGradTiling {
  uint32_t stackBufferSize{}, bLength{}, sLength{}, hLength{}, originalHLength{}, oneCalSize{}, nohCalSize{}, loopNum{},
      tailSize{}, nohTailSize{}, tmpTensorBSHPos{}, tmpTensorBSHSize{}, pdVarTensorPos{}, pdVarTensorSize{},
      pdMeanTensorPos{}, pdMeanTensorSize{}, x1TensorPos{}, x1TensorSize{}, x2TensorPos{}, x2TensorSize{},
      x3TensorPos{}, x3TensorSize{}, tmpTensorPos{}, tmpTensorSize{}, tmpTensor1Pos{}, tmpTensor1Size{},
      tmpTensor2Pos{}, tmpTensor2Size{}, lastDimValueBack{}, lastDimValueBackMulTwo{};
};
struct LayerNormGradBetaTiling {
  uint32_t stackBufferSize{}, bLength{}, sLength{}, hLength{}, originalHLength{}, bshLength{}, bsLength{}, oneCalSize{},
      numberOfTmpBuf{}, loopRound{}, inputTailSize{}, inputTailPos{}, bsTailSize{}, bshCurLength{}, bsCurLength{},
      gammaTempTensorPos{}, betaTempTensorPos{}, inputDyTmpTensorPos{}, resForGammaTmpTensorPos{}, reserved{};
};
struct DeepNormTiling {
  uint32_t bLength{}, sLength{}, hLength{}, originalHLength{}, inputXSize{}, meanVarSize{}, numberOfTmpBuf{},
      meanTmpTensorPos{}, meanTmpTensorSize{}, varianceTmpTensorPos{}, varianceTmpTensorSize{}, tmpBufSize{},
      oneTmpSize{}, firstTmpStartPos{}, secondTmpStartPos{}, thirdTmpStartPos{}, loopRound{}, inputRoundSize{},
      inputTailSize{}, inputTailPos{}, meanVarRoundSize{}, meanVarTailSize{}, meanVarTailPos{}, bshCurLength{},
      bsCurLength{};
  float lastDimValueBack{};
};
struct BatchNormTiling {
  uint32_t originalBLength{}, meanVarSize{}, meanTmpTensorPos{}, varianceTmpTensorPos{}, tmpBufSize{}, oneTmpSize{},
      firstTmpStartPos{}, secondTmpStartPos{}, thirdTmpStartPos{}, loopRound{}, inputTailSize{}, inputTailPos{},
      meanVarTailSize{}, meanVarTailPos{}, bshCurLength{}, shCurLength{};
  float firstDimValueBack{};
  uint32_t castHalfRepStride{}, shCurLengthBlockNum{}, castHalfOutRepStride{};
};
struct GroupNormTiling {
  uint32_t n{}, c{}, hw{}, g{}, d{}, hwAlignSize{}, dhwAlignSize{}, inputXSize{}, meanVarSize{}, numberOfTmpBuf{},
      meanTmpTensorPos{}, meanTmpTensorSize{}, varianceTmpTensorPos{}, varianceTmpTensorSize{}, tmpBufSize{},
      oneTmpSize{}, firstTmpStartPos{}, secondTmpStartPos{}, thirdTmpStartPos{}, loopRound{}, inputRoundSize{},
      inputTailSize{}, inputTailPos{}, meanVarRoundSize{}, meanVarTailSize{}, meanVarTailPos{}, bshCurLength{},
      bsCurLength{};
  float factor{};
  bool smallShape{};
  ASC_FIELDS(n, c, hw, g)
};
struct TopkTiling {
  int32_t tmpLocalSize{}, allDataSize{}, innerDataSize{};
  uint32_t sortRepeat{};
  int32_t mrgSortRepeat{}, kAlignFourBytes{}, kAlignTwoBytes{}, maskOffset{}, maskVreducev2FourBytes{},
      maskVreducev2TwoBytes{}, mrgSortSrc1offset{}, mrgSortSrc2offset{}, mrgSortSrc3offset{},
      mrgSortTwoQueueSrc1Offset{}, mrgFourQueueTailPara1{}, mrgFourQueueTailPara2{}, srcIndexOffset{};
  uint32_t copyUbToUbBlockCount{};
  int32_t topkMrgSrc1MaskSizeOffset{}, topkNSmallSrcIndexOffset{};
  uint32_t vreduceValMask0{}, vreduceValMask1{}, vreduceIdxMask0{}, vreduceIdxMask1{};
  uint16_t vreducehalfValMask0{}, vreducehalfValMask1{}, vreducehalfValMask2{}, vreducehalfValMask3{},
      vreducehalfValMask4{}, vreducehalfValMask5{}, vreducehalfValMask6{}, vreducehalfValMask7{};
};
struct PadTiling {
  uint32_t srcHeight{}, srcWidth{}, srcOriWidth{};
};
struct UnPadTiling {
  uint32_t srcHeight{}, srcWidth{};
};
struct ConfusionTransposeTiling {
  uint32_t shape[4] = {};
};

}  // namespace AscendC::tiling

using namespace AscendC::tiling;
namespace optiling {
using namespace AscendC::tiling;
}
