package shader

// Channel is what a kernel sees a texture's channels as. Normalised formats, such as rgba8, are float32.
type Channel interface{ ~float32 | ~int32 | ~uint32 }

// Sampler is a kernel's parameter that takes a weft.Sampler.
type Sampler struct{ _ [0]func() }

// A texture is a kernel's parameter that takes a weft.Texture, a picture or a tensor. Outside
// it Load gives zeros and Store does nothing. Sample's coordinates span it from 0 to 1.

// Texture2D is a texture of rows.
type Texture2D[T Channel] struct{ _ [0]func() }

// Size returns the counts of texels in the first level.
func (Texture2D[T]) Size() (width, height int) { panic(ErrNeedsDevice) }

// Load returns a texel of the first level.
func (Texture2D[T]) Load(x, y int) Vec4[T] { panic(ErrNeedsDevice) }

// Store sets a texel of the first level.
func (Texture2D[T]) Store(x, y int, texel Vec4[T]) { panic(ErrNeedsDevice) }

// Sample returns a filtered texel, at a level of detail.
func (Texture2D[T]) Sample(s Sampler, at Float2, level float32) Vec4[T] { panic(ErrNeedsDevice) }

// Texture2DArray is layers of 2-D textures. The Z of a sample is the number of a layer.
type Texture2DArray[T Channel] struct{ _ [0]func() }

// Size returns the counts of texels in the first level.
func (Texture2DArray[T]) Size() (width, height, layers int) { panic(ErrNeedsDevice) }

// Load returns a texel of the first level.
func (Texture2DArray[T]) Load(x, y, layer int) Vec4[T] { panic(ErrNeedsDevice) }

// Store sets a texel of the first level.
func (Texture2DArray[T]) Store(x, y, layer int, texel Vec4[T]) { panic(ErrNeedsDevice) }

// Sample returns a filtered texel, at a level of detail.
func (Texture2DArray[T]) Sample(s Sampler, at Float3, level float32) Vec4[T] { panic(ErrNeedsDevice) }

// Texture3D is a volume of texels.
type Texture3D[T Channel] struct{ _ [0]func() }

// Size returns the counts of texels in the first level.
func (Texture3D[T]) Size() (width, height, depth int) { panic(ErrNeedsDevice) }

// Load returns a texel of the first level.
func (Texture3D[T]) Load(x, y, z int) Vec4[T] { panic(ErrNeedsDevice) }

// Store sets a texel of the first level.
func (Texture3D[T]) Store(x, y, z int, texel Vec4[T]) { panic(ErrNeedsDevice) }

// Sample returns a filtered texel, at a level of detail.
func (Texture3D[T]) Sample(s Sampler, at Float3, level float32) Vec4[T] { panic(ErrNeedsDevice) }

// TextureCube is the six faces of a cube, which are sampled by a direction from its centre.
type TextureCube[T Channel] struct{ _ [0]func() }

// Size returns the counts of texels in the first level.
func (TextureCube[T]) Size() (width, height int) { panic(ErrNeedsDevice) }

// Sample returns a filtered texel, at a level of detail.
func (TextureCube[T]) Sample(s Sampler, at Float3, level float32) Vec4[T] { panic(ErrNeedsDevice) }
