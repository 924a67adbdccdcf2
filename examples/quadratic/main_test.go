package main

func Example() {
	main()
	// Output:
	// 1x² -3x +2 = 0: x is 2 or 1
	// 2x² +5x -3 = 0: x is 0.5 or -3
	// 1x² -4x +4 = 0: x is 2 or 2
	// 1x² +0x +1 = 0: x is NaN or NaN
	// kernels: 1
}
