package maths

import "github.com/weft/weft/tensor"

// format holds what differs between float32 and float64. Polynomials are
// weighted minimax fits unless they are called series.
type format struct {
	signed, unsigned      tensor.DType
	width, fraction, bias int

	// The leading pieces are short, so their products with a small integer are exact.
	ln2, halfPi []float64
	twoThirds   [2]float64

	expLimit   float64 // beyond ±expLimit exp is 0 or infinite
	saturation float64 // beyond it tanh is 1
	trigLimit  float64 // up to it halfPi reduces an angle well enough
	erfLimit   float64 // beyond it erf is 1

	expm1Fit    []float64 // (eʳ-1-r)/r² for |r| ≤ ln(2)/2
	erfSmallFit []float64 // erf(x)/x - 1 in x², for x ≤ 1
	erfLargeFit []float64 // log₂ erfc(x) in x-1, up to erfLimit
	atanFit     []float64 // (atan(x)-x)/x³ in x², for x ≤ 1

	atanhSeries, sinSeries, cosSeries []float64 // in x², without their first term
}

var single = format{
	signed: tensor.Int32, unsigned: tensor.Uint32, width: 32, fraction: 23, bias: 127,
	ln2:       []float64{0x1.62e4p-1, 0x1.7f7d1cp-20},
	halfPi:    []float64{0x1.922p0, -0x1.2aep-18, -0x1.de973ep-31, 0x1.a62634p-58},
	twoThirds: [2]float64{0x1.555556p-1, 2.0/3 - 0x1.555556p-1},
	expLimit:  105, saturation: 10, trigLimit: 1 << 15, erfLimit: 4,

	expm1Fit:    []float64{0.49999997, 0.16666543, 0.041667204, 0.008366584, 0.0013882449},
	erfSmallFit: []float64{0.12837917, -0.37612626, 0.112836, -0.026854439, 0.005189525, -0.0008020748, 7.888808e-05},
	erfLargeFit: []float64{-2.6684167, -3.8072226, -1.2163868, -0.059764527, 0.0140678445, -0.0024738687, 0.00022283178},
	atanFit:     []float64{-0.33333164, 0.19994096, -0.14213869, 0.106775574, -0.075775616, 0.043517306, -0.016558606, 0.0029688892},

	atanhSeries: oddReciprocals(5), sinSeries: alternatingFactorials(3, 4), cosSeries: alternatingFactorials(2, 5),
}

var double = format{
	signed: tensor.Int64, unsigned: tensor.Uint64, width: 64, fraction: 52, bias: 1023,
	ln2:       []float64{0x1.62e42fefa4p-1, -0x1.8432a1b0e2634p-43},
	halfPi:    []float64{0x1.921fb548p0, -0x1.de973dc8p-31, -0x1.9d9cceba3f91fp-62, -0x1.976b7ed8fbbadp-118},
	twoThirds: [2]float64{0x1.5555555555555p-1, 2.0/3 - 0x1.5555555555555p-1},
	expLimit:  750, saturation: 20, trigLimit: 1 << 23, erfLimit: 6,

	expm1Fit: []float64{
		0.5, 0.16666666666666677, 0.041666666666666505, 0.00833333333332158, 0.001388888888896349, 0.00019841269886266421,
		2.4801587170739898e-05, 2.7557244051025855e-06, 2.7557403846006834e-07, 2.5109098422937836e-08, 2.0875057824179306e-09,
	},
	erfSmallFit: []float64{
		0.12837916709551256, -0.3761263890318355, 0.11283791670945247, -0.026866170643275133, 0.0052239776074150665,
		-0.0008548325989315822, 0.00012055295309694912, -1.4924744466232035e-05, 1.6447515362050536e-06,
		-1.6209158985445201e-07, 1.3722906241270795e-08, -7.801063599823396e-10,
	},
	erfLargeFit: []float64{
		-2.6684166967815997, -3.8072253458535985, -1.2163466576864965, -0.05995999003117908, 0.014475750019009463,
		-0.0028535096002722292, 0.00034238115126189125, 3.7919601422789324e-05, -3.920108053108047e-05,
		1.3892259947354117e-05, -3.0058922351257037e-06, 2.3563809245384986e-07, 1.2184004624833343e-07,
		-6.614662146566636e-08, 1.8447861740423544e-08, -3.3909243638791107e-09, 4.119334993004497e-10,
		-3.01068971693227e-11, 1.0029705355343455e-12,
	},
	atanFit: []float64{
		-0.3333333333333309, 0.19999999999954993, -0.14285714282777842, 0.11111111012954528, -0.09090907107192826,
		0.07692281048087689, -0.06666413877487518, 0.0588058594941786, -0.052537763387669, 0.047231946477556096,
		-0.04221459943057494, 0.03668828513816889, -0.029977269121071546, 0.022074956140129647, -0.013985384586101946,
		0.007256556996246776, -0.002915839426687403, 0.0008422468513385171, -0.00015452873328200366, 1.346238315730656e-05,
	},

	atanhSeries: oddReciprocals(12), sinSeries: alternatingFactorials(3, 8), cosSeries: alternatingFactorials(2, 8),
}

// tanhFit is (tanh(x)-x)/x³ in x², for x ≤ tanhFitLimit, in float32.
var tanhFit = []float64{-0.33332622, 0.13313513, -0.05223074, 0.015639972}

const tanhFitLimit = 0.6

// twoOverPi is the binary expansion of 2/π, after one word of zeros for the integer part.
var twoOverPi = [...]uint64{
	0, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
	0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
	0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
	0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
}

// oddReciprocals returns 1/3, 1/5, 1/7...
func oddReciprocals(count int) []float64 {
	terms := make([]float64, count)
	for i := range terms {
		terms[i] = 1 / float64(2*i+3)
	}
	return terms
}

// alternatingFactorials returns -1/n!, 1/(n+2)!, -1/(n+4)!... for n = 2 or 3.
func alternatingFactorials(n, count int) []float64 {
	terms, factorial := make([]float64, count), 1.0
	for i := range terms {
		factorial *= -float64((n + 2*i) * (n + 2*i - 1))
		terms[i] = 1 / factorial
	}
	return terms
}
