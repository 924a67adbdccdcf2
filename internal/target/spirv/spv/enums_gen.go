// Code generated from the SPIR-V grammar by go generate. DO NOT EDIT.

package spv

// The values of LoopControl.
const (
	LoopControlNone               = 0x0000
	LoopControlUnroll             = 0x0001
	LoopControlDontUnroll         = 0x0002
	LoopControlDependencyInfinite = 0x0004
	LoopControlDependencyLength   = 0x0008
	LoopControlMinIterations      = 0x0010
	LoopControlMaxIterations      = 0x0020
	LoopControlIterationMultiple  = 0x0040
	LoopControlPeelCount          = 0x0080
	LoopControlPartialCount       = 0x0100
)

// The values of MemorySemantics.
const (
	MemorySemanticsRelaxed                = 0x0000
	MemorySemanticsAcquire                = 0x0002
	MemorySemanticsRelease                = 0x0004
	MemorySemanticsAcquireRelease         = 0x0008
	MemorySemanticsSequentiallyConsistent = 0x0010
	MemorySemanticsUniformMemory          = 0x0040
	MemorySemanticsSubgroupMemory         = 0x0080
	MemorySemanticsWorkgroupMemory        = 0x0100
	MemorySemanticsCrossWorkgroupMemory   = 0x0200
	MemorySemanticsAtomicCounterMemory    = 0x0400
	MemorySemanticsImageMemory            = 0x0800
	MemorySemanticsOutputMemory           = 0x1000
	MemorySemanticsMakeAvailable          = 0x2000
	MemorySemanticsMakeVisible            = 0x4000
	MemorySemanticsVolatile               = 0x8000
)

// The values of MemoryAccess.
const (
	MemoryAccessNone                 = 0x0000
	MemoryAccessVolatile             = 0x0001
	MemoryAccessAligned              = 0x0002
	MemoryAccessNontemporal          = 0x0004
	MemoryAccessMakePointerAvailable = 0x0008
	MemoryAccessMakePointerVisible   = 0x0010
	MemoryAccessNonPrivatePointer    = 0x0020
	MemoryAccessAliasScopeINTELMask  = 0x10000
	MemoryAccessNoAliasINTELMask     = 0x20000
)

// The values of ExecutionModel.
const (
	ExecutionModelVertex                 = 0
	ExecutionModelTessellationControl    = 1
	ExecutionModelTessellationEvaluation = 2
	ExecutionModelGeometry               = 3
	ExecutionModelGLCompute              = 5
	ExecutionModelKernel                 = 6
	ExecutionModelIntersectionKHR        = 5314
	ExecutionModelAnyHitKHR              = 5315
	ExecutionModelClosestHitKHR          = 5316
	ExecutionModelMissKHR                = 5317
	ExecutionModelCallableKHR            = 5318
	ExecutionModelTaskEXT                = 5364
	ExecutionModelMeshEXT                = 5365
)

// The values of AddressingModel.
const (
	AddressingModelLogical                 = 0
	AddressingModelPhysical32              = 1
	AddressingModelPhysical64              = 2
	AddressingModelPhysicalStorageBuffer64 = 5348
)

// The values of MemoryModel.
const (
	MemoryModelSimple  = 0
	MemoryModelGLSL450 = 1
	MemoryModelOpenCL  = 2
	MemoryModelVulkan  = 3
)

// The values of ExecutionMode.
const (
	ExecutionModeInvocations                       = 0
	ExecutionModeSpacingEqual                      = 1
	ExecutionModeSpacingFractionalEven             = 2
	ExecutionModeSpacingFractionalOdd              = 3
	ExecutionModeVertexOrderCw                     = 4
	ExecutionModeVertexOrderCcw                    = 5
	ExecutionModePixelCenterInteger                = 6
	ExecutionModeOriginUpperLeft                   = 7
	ExecutionModeOriginLowerLeft                   = 8
	ExecutionModePointMode                         = 10
	ExecutionModeXfb                               = 11
	ExecutionModeDepthReplacing                    = 12
	ExecutionModeDepthGreater                      = 14
	ExecutionModeDepthLess                         = 15
	ExecutionModeDepthUnchanged                    = 16
	ExecutionModeLocalSize                         = 17
	ExecutionModeLocalSizeHint                     = 18
	ExecutionModeInputPoints                       = 19
	ExecutionModeInputLines                        = 20
	ExecutionModeInputLinesAdjacency               = 21
	ExecutionModeTriangles                         = 22
	ExecutionModeInputTrianglesAdjacency           = 23
	ExecutionModeQuads                             = 24
	ExecutionModeIsolines                          = 25
	ExecutionModeOutputVertices                    = 26
	ExecutionModeOutputPoints                      = 27
	ExecutionModeOutputLineStrip                   = 28
	ExecutionModeOutputTriangleStrip               = 29
	ExecutionModeVecTypeHint                       = 30
	ExecutionModeContractionOff                    = 31
	ExecutionModeInitializer                       = 33
	ExecutionModeFinalizer                         = 34
	ExecutionModeSubgroupSize                      = 35
	ExecutionModeSubgroupsPerWorkgroup             = 36
	ExecutionModeSubgroupsPerWorkgroupId           = 37
	ExecutionModeLocalSizeId                       = 38
	ExecutionModeLocalSizeHintId                   = 39
	ExecutionModeNonCoherentColorAttachmentReadEXT = 4169
	ExecutionModeNonCoherentDepthAttachmentReadEXT = 4170
	ExecutionModeSubgroupUniformControlFlowKHR     = 4421
	ExecutionModePostDepthCoverage                 = 4446
	ExecutionModeDenormPreserve                    = 4459
	ExecutionModeDenormFlushToZero                 = 4460
	ExecutionModeSignedZeroInfNanPreserve          = 4461
	ExecutionModeRoundingModeRTE                   = 4462
	ExecutionModeRoundingModeRTZ                   = 4463
	ExecutionModeQuadDerivativesKHR                = 5088
	ExecutionModeRequireFullQuadsKHR               = 5089
	ExecutionModeArithmeticPoisonKHR               = 5157
	ExecutionModeOutputLinesEXT                    = 5269
	ExecutionModeOutputPrimitivesEXT               = 5270
	ExecutionModeDerivativeGroupQuadsKHR           = 5289
	ExecutionModeDerivativeGroupLinearKHR          = 5290
	ExecutionModeOutputTrianglesEXT                = 5298
	ExecutionModeShader64BitIndexingEXT            = 5427
	ExecutionModeMaximallyReconvergesKHR           = 6023
	ExecutionModeFPFastMathDefault                 = 6028
)

// The values of StorageClass.
const (
	StorageClassUniformConstant         = 0
	StorageClassInput                   = 1
	StorageClassUniform                 = 2
	StorageClassOutput                  = 3
	StorageClassWorkgroup               = 4
	StorageClassCrossWorkgroup          = 5
	StorageClassPrivate                 = 6
	StorageClassFunction                = 7
	StorageClassGeneric                 = 8
	StorageClassPushConstant            = 9
	StorageClassAtomicCounter           = 10
	StorageClassImage                   = 11
	StorageClassStorageBuffer           = 12
	StorageClassCallableDataKHR         = 5328
	StorageClassIncomingCallableDataKHR = 5329
	StorageClassHitAttributeKHR         = 5339
	StorageClassShaderRecordBufferKHR   = 5343
	StorageClassPhysicalStorageBuffer   = 5349
	StorageClassTaskPayloadWorkgroupEXT = 5402
	StorageClassHitObjectAttributeEXT   = 5411
)

// The values of Dim.
const (
	Dim1D          = 0
	Dim2D          = 1
	Dim3D          = 2
	DimCube        = 3
	DimRect        = 4
	DimBuffer      = 5
	DimSubpassData = 6
)

// The values of ImageFormat.
const (
	ImageFormatUnknown      = 0
	ImageFormatRgba32f      = 1
	ImageFormatRgba16f      = 2
	ImageFormatR32f         = 3
	ImageFormatRgba8        = 4
	ImageFormatRgba8Snorm   = 5
	ImageFormatRg32f        = 6
	ImageFormatRg16f        = 7
	ImageFormatR11fG11fB10f = 8
	ImageFormatR16f         = 9
	ImageFormatRgba16       = 10
	ImageFormatRgb10A2      = 11
	ImageFormatRg16         = 12
	ImageFormatRg8          = 13
	ImageFormatR16          = 14
	ImageFormatR8           = 15
	ImageFormatRgba16Snorm  = 16
	ImageFormatRg16Snorm    = 17
	ImageFormatRg8Snorm     = 18
	ImageFormatR16Snorm     = 19
	ImageFormatR8Snorm      = 20
	ImageFormatRgba32i      = 21
	ImageFormatRgba16i      = 22
	ImageFormatRgba8i       = 23
	ImageFormatR32i         = 24
	ImageFormatRg32i        = 25
	ImageFormatRg16i        = 26
	ImageFormatRg8i         = 27
	ImageFormatR16i         = 28
	ImageFormatR8i          = 29
	ImageFormatRgba32ui     = 30
	ImageFormatRgba16ui     = 31
	ImageFormatRgba8ui      = 32
	ImageFormatR32ui        = 33
	ImageFormatRgb10a2ui    = 34
	ImageFormatRg32ui       = 35
	ImageFormatRg16ui       = 36
	ImageFormatRg8ui        = 37
	ImageFormatR16ui        = 38
	ImageFormatR8ui         = 39
	ImageFormatR64ui        = 40
	ImageFormatR64i         = 41
)

// The values of Decoration.
const (
	DecorationRelaxedPrecision                            = 0
	DecorationSpecId                                      = 1
	DecorationBlock                                       = 2
	DecorationBufferBlock                                 = 3
	DecorationRowMajor                                    = 4
	DecorationColMajor                                    = 5
	DecorationArrayStride                                 = 6
	DecorationMatrixStride                                = 7
	DecorationGLSLShared                                  = 8
	DecorationGLSLPacked                                  = 9
	DecorationCPacked                                     = 10
	DecorationBuiltIn                                     = 11
	DecorationNoPerspective                               = 13
	DecorationFlat                                        = 14
	DecorationPatch                                       = 15
	DecorationCentroid                                    = 16
	DecorationSample                                      = 17
	DecorationInvariant                                   = 18
	DecorationRestrict                                    = 19
	DecorationAliased                                     = 20
	DecorationVolatile                                    = 21
	DecorationConstant                                    = 22
	DecorationCoherent                                    = 23
	DecorationNonWritable                                 = 24
	DecorationNonReadable                                 = 25
	DecorationUniform                                     = 26
	DecorationUniformId                                   = 27
	DecorationSaturatedConversion                         = 28
	DecorationStream                                      = 29
	DecorationLocation                                    = 30
	DecorationComponent                                   = 31
	DecorationIndex                                       = 32
	DecorationBinding                                     = 33
	DecorationDescriptorSet                               = 34
	DecorationOffset                                      = 35
	DecorationXfbBuffer                                   = 36
	DecorationXfbStride                                   = 37
	DecorationFuncParamAttr                               = 38
	DecorationFPRoundingMode                              = 39
	DecorationFPFastMathMode                              = 40
	DecorationLinkageAttributes                           = 41
	DecorationNoContraction                               = 42
	DecorationInputAttachmentIndex                        = 43
	DecorationAlignment                                   = 44
	DecorationMaxByteOffset                               = 45
	DecorationAlignmentId                                 = 46
	DecorationMaxByteOffsetId                             = 47
	DecorationSaturatedToLargestFloat8NormalConversionEXT = 4216
	DecorationNoSignedWrap                                = 4469
	DecorationNoUnsignedWrap                              = 4470
	DecorationArrayStrideIdEXT                            = 5124
	DecorationOffsetIdEXT                                 = 5125
	DecorationUTFEncodedKHR                               = 5145
	DecorationPerPrimitiveEXT                             = 5271
	DecorationPerVertexKHR                                = 5285
	DecorationNonUniform                                  = 5300
	DecorationRestrictPointer                             = 5355
	DecorationAliasedPointer                              = 5356
	DecorationHitObjectShaderRecordBufferEXT              = 5389
	DecorationCounterBuffer                               = 5634
	DecorationUserSemantic                                = 5635
	DecorationUserTypeGOOGLE                              = 5636
)

// The values of BuiltIn.
const (
	BuiltInPosition                      = 0
	BuiltInPointSize                     = 1
	BuiltInClipDistance                  = 3
	BuiltInCullDistance                  = 4
	BuiltInVertexId                      = 5
	BuiltInInstanceId                    = 6
	BuiltInPrimitiveId                   = 7
	BuiltInInvocationId                  = 8
	BuiltInLayer                         = 9
	BuiltInViewportIndex                 = 10
	BuiltInTessLevelOuter                = 11
	BuiltInTessLevelInner                = 12
	BuiltInTessCoord                     = 13
	BuiltInPatchVertices                 = 14
	BuiltInFragCoord                     = 15
	BuiltInPointCoord                    = 16
	BuiltInFrontFacing                   = 17
	BuiltInSampleId                      = 18
	BuiltInSamplePosition                = 19
	BuiltInSampleMask                    = 20
	BuiltInFragDepth                     = 22
	BuiltInHelperInvocation              = 23
	BuiltInNumWorkgroups                 = 24
	BuiltInWorkgroupSize                 = 25
	BuiltInWorkgroupId                   = 26
	BuiltInLocalInvocationId             = 27
	BuiltInGlobalInvocationId            = 28
	BuiltInLocalInvocationIndex          = 29
	BuiltInWorkDim                       = 30
	BuiltInGlobalSize                    = 31
	BuiltInEnqueuedWorkgroupSize         = 32
	BuiltInGlobalOffset                  = 33
	BuiltInGlobalLinearId                = 34
	BuiltInSubgroupSize                  = 36
	BuiltInSubgroupMaxSize               = 37
	BuiltInNumSubgroups                  = 38
	BuiltInNumEnqueuedSubgroups          = 39
	BuiltInSubgroupId                    = 40
	BuiltInSubgroupLocalInvocationId     = 41
	BuiltInVertexIndex                   = 42
	BuiltInInstanceIndex                 = 43
	BuiltInSubgroupEqMask                = 4416
	BuiltInSubgroupGeMask                = 4417
	BuiltInSubgroupGtMask                = 4418
	BuiltInSubgroupLeMask                = 4419
	BuiltInSubgroupLtMask                = 4420
	BuiltInBaseVertex                    = 4424
	BuiltInBaseInstance                  = 4425
	BuiltInDrawIndex                     = 4426
	BuiltInPrimitiveShadingRateKHR       = 4432
	BuiltInDeviceIndex                   = 4438
	BuiltInViewIndex                     = 4440
	BuiltInShadingRateKHR                = 4444
	BuiltInSamplerHeapEXT                = 5122
	BuiltInResourceHeapEXT               = 5123
	BuiltInFullyCoveredEXT               = 5264
	BuiltInBaryCoordKHR                  = 5286
	BuiltInBaryCoordNoPerspKHR           = 5287
	BuiltInFragSizeEXT                   = 5292
	BuiltInFragInvocationCountEXT        = 5293
	BuiltInPrimitivePointIndicesEXT      = 5294
	BuiltInPrimitiveLineIndicesEXT       = 5295
	BuiltInPrimitiveTriangleIndicesEXT   = 5296
	BuiltInCullPrimitiveEXT              = 5299
	BuiltInLaunchIdKHR                   = 5319
	BuiltInLaunchSizeKHR                 = 5320
	BuiltInInstanceCustomIndexKHR        = 5327
	BuiltInObjectToWorldKHR              = 5330
	BuiltInWorldToObjectKHR              = 5331
	BuiltInHitKindKHR                    = 5333
	BuiltInHitTriangleVertexPositionsKHR = 5335
	BuiltInCullMaskKHR                   = 6021
)

// The values of Scope.
const (
	ScopeCrossDevice   = 0
	ScopeDevice        = 1
	ScopeWorkgroup     = 2
	ScopeSubgroup      = 3
	ScopeInvocation    = 4
	ScopeQueueFamily   = 5
	ScopeShaderCallKHR = 6
)

// The values of GroupOperation.
const (
	GroupOperationReduce                      = 0
	GroupOperationInclusiveScan               = 1
	GroupOperationExclusiveScan               = 2
	GroupOperationClusteredReduce             = 3
	GroupOperationPartitionedReduceEXT        = 6
	GroupOperationPartitionedInclusiveScanEXT = 7
	GroupOperationPartitionedExclusiveScanEXT = 8
)

// The values of Capability.
const (
	CapabilityMatrix                                      = 0
	CapabilityShader                                      = 1
	CapabilityGeometry                                    = 2
	CapabilityTessellation                                = 3
	CapabilityAddresses                                   = 4
	CapabilityLinkage                                     = 5
	CapabilityKernel                                      = 6
	CapabilityVector16                                    = 7
	CapabilityFloat16Buffer                               = 8
	CapabilityFloat16                                     = 9
	CapabilityFloat64                                     = 10
	CapabilityInt64                                       = 11
	CapabilityInt64Atomics                                = 12
	CapabilityImageBasic                                  = 13
	CapabilityImageReadWrite                              = 14
	CapabilityImageMipmap                                 = 15
	CapabilityPipes                                       = 17
	CapabilityGroups                                      = 18
	CapabilityDeviceEnqueue                               = 19
	CapabilityLiteralSampler                              = 20
	CapabilityAtomicStorage                               = 21
	CapabilityInt16                                       = 22
	CapabilityTessellationPointSize                       = 23
	CapabilityGeometryPointSize                           = 24
	CapabilityImageGatherExtended                         = 25
	CapabilityStorageImageMultisample                     = 27
	CapabilityUniformBufferArrayDynamicIndexing           = 28
	CapabilitySampledImageArrayDynamicIndexing            = 29
	CapabilityStorageBufferArrayDynamicIndexing           = 30
	CapabilityStorageImageArrayDynamicIndexing            = 31
	CapabilityClipDistance                                = 32
	CapabilityCullDistance                                = 33
	CapabilityImageCubeArray                              = 34
	CapabilitySampleRateShading                           = 35
	CapabilityImageRect                                   = 36
	CapabilitySampledRect                                 = 37
	CapabilityGenericPointer                              = 38
	CapabilityInt8                                        = 39
	CapabilityInputAttachment                             = 40
	CapabilitySparseResidency                             = 41
	CapabilityMinLod                                      = 42
	CapabilitySampled1D                                   = 43
	CapabilityImage1D                                     = 44
	CapabilitySampledCubeArray                            = 45
	CapabilitySampledBuffer                               = 46
	CapabilityImageBuffer                                 = 47
	CapabilityImageMSArray                                = 48
	CapabilityStorageImageExtendedFormats                 = 49
	CapabilityImageQuery                                  = 50
	CapabilityDerivativeControl                           = 51
	CapabilityInterpolationFunction                       = 52
	CapabilityTransformFeedback                           = 53
	CapabilityGeometryStreams                             = 54
	CapabilityStorageImageReadWithoutFormat               = 55
	CapabilityStorageImageWriteWithoutFormat              = 56
	CapabilityMultiViewport                               = 57
	CapabilitySubgroupDispatch                            = 58
	CapabilityNamedBarrier                                = 59
	CapabilityPipeStorage                                 = 60
	CapabilityGroupNonUniform                             = 61
	CapabilityGroupNonUniformVote                         = 62
	CapabilityGroupNonUniformArithmetic                   = 63
	CapabilityGroupNonUniformBallot                       = 64
	CapabilityGroupNonUniformShuffle                      = 65
	CapabilityGroupNonUniformShuffleRelative              = 66
	CapabilityGroupNonUniformClustered                    = 67
	CapabilityGroupNonUniformQuad                         = 68
	CapabilityShaderLayer                                 = 69
	CapabilityShaderViewportIndex                         = 70
	CapabilityUniformDecoration                           = 71
	CapabilityFloat8EXT                                   = 4212
	CapabilityFloat8CooperativeMatrixEXT                  = 4213
	CapabilitySubgroupBallotKHR                           = 4423
	CapabilityDrawParameters                              = 4427
	CapabilityWorkgroupMemoryExplicitLayoutKHR            = 4428
	CapabilityWorkgroupMemoryExplicitLayout8BitAccessKHR  = 4429
	CapabilityWorkgroupMemoryExplicitLayout16BitAccessKHR = 4430
	CapabilitySubgroupVoteKHR                             = 4431
	CapabilityStorageBuffer16BitAccess                    = 4433
	CapabilityUniformAndStorageBuffer16BitAccess          = 4434
	CapabilityStoragePushConstant16                       = 4435
	CapabilityStorageInputOutput16                        = 4436
	CapabilityDeviceGroup                                 = 4437
	CapabilityMultiView                                   = 4439
	CapabilityVariablePointersStorageBuffer               = 4441
	CapabilityVariablePointers                            = 4442
	CapabilityAtomicStorageOps                            = 4445
	CapabilitySampleMaskPostDepthCoverage                 = 4447
	CapabilityStorageBuffer8BitAccess                     = 4448
	CapabilityUniformAndStorageBuffer8BitAccess           = 4449
	CapabilityStoragePushConstant8                        = 4450
	CapabilityDenormPreserve                              = 4464
	CapabilityDenormFlushToZero                           = 4465
	CapabilitySignedZeroInfNanPreserve                    = 4466
	CapabilityRoundingModeRTE                             = 4467
	CapabilityRoundingModeRTZ                             = 4468
	CapabilityUntypedPointersKHR                          = 4473
	CapabilityInt64ImageEXT                               = 5016
	CapabilityShaderClockKHR                              = 5055
	CapabilityQuadControlKHR                              = 5087
	CapabilityBFloat16TypeKHR                             = 5116
	CapabilityBFloat16DotProductKHR                       = 5117
	CapabilityBFloat16CooperativeMatrixKHR                = 5118
	CapabilityAbortKHR                                    = 5120
	CapabilityDescriptorHeapEXT                           = 5128
	CapabilityConstantDataKHR                             = 5146
	CapabilityPoisonFreezeKHR                             = 5156
	CapabilityShaderViewportIndexLayerEXT                 = 5254
	CapabilityMeshShadingEXT                              = 5283
	CapabilityComputeDerivativeGroupQuadsKHR              = 5288
	CapabilityGroupNonUniformPartitionedEXT               = 5297
	CapabilityShaderNonUniform                            = 5301
	CapabilityRuntimeDescriptorArray                      = 5302
	CapabilityInputAttachmentArrayDynamicIndexing         = 5303
	CapabilityUniformTexelBufferArrayDynamicIndexing      = 5304
	CapabilityStorageTexelBufferArrayDynamicIndexing      = 5305
	CapabilityUniformBufferArrayNonUniformIndexing        = 5306
	CapabilitySampledImageArrayNonUniformIndexing         = 5307
	CapabilityStorageBufferArrayNonUniformIndexing        = 5308
	CapabilityStorageImageArrayNonUniformIndexing         = 5309
	CapabilityInputAttachmentArrayNonUniformIndexing      = 5310
	CapabilityUniformTexelBufferArrayNonUniformIndexing   = 5311
	CapabilityStorageTexelBufferArrayNonUniformIndexing   = 5312
	CapabilityVulkanMemoryModel                           = 5345
	CapabilityVulkanMemoryModelDeviceScope                = 5346
	CapabilityPhysicalStorageBufferAddresses              = 5347
	CapabilityComputeDerivativeGroupLinearKHR             = 5350
	CapabilityDemoteToHelperInvocation                    = 5379
	CapabilityShaderInvocationReorderEXT                  = 5388
	CapabilityLongVectorEXT                               = 5425
	CapabilityShader64BitIndexingEXT                      = 5426
	CapabilityAtomicFloat32MinMaxEXT                      = 5612
	CapabilityAtomicFloat64MinMaxEXT                      = 5613
	CapabilityAtomicFloat16MinMaxEXT                      = 5616
	CapabilityExpectAssumeKHR                             = 5629
	CapabilityDotProductInputAll                          = 6016
	CapabilityDotProductInput4x8Bit                       = 6017
	CapabilityDotProductInput4x8BitPacked                 = 6018
	CapabilityDotProduct                                  = 6019
	CapabilityCooperativeMatrixKHR                        = 6022
	CapabilityReplicatedCompositesEXT                     = 6024
	CapabilityBitInstructions                             = 6025
	CapabilityGroupNonUniformRotateKHR                    = 6026
	CapabilityFloatControls2                              = 6029
	CapabilityFMAKHR                                      = 6030
	CapabilityAtomicFloat32AddEXT                         = 6033
	CapabilityAtomicFloat64AddEXT                         = 6034
	CapabilityOptNoneEXT                                  = 6094
	CapabilityAtomicFloat16AddEXT                         = 6095
	CapabilityArithmeticFenceEXT                          = 6144
	CapabilityGroupUniformArithmeticKHR                   = 6400
)

// The values of CooperativeMatrixLayout.
const (
	CooperativeMatrixLayoutRowMajorKHR    = 0
	CooperativeMatrixLayoutColumnMajorKHR = 1
)

// The values of CooperativeMatrixUse.
const (
	CooperativeMatrixUseMatrixAKHR           = 0
	CooperativeMatrixUseMatrixBKHR           = 1
	CooperativeMatrixUseMatrixAccumulatorKHR = 2
)
