# An example, not a real listener: thresholds in dB HL that fall with frequency, as with age.
name: sloping
frequencies: [250, 500, 1000, 2000, 3000, 4000, 6000, 8000]
left: [15, 20, 30, 45, 55, 60, 65, 70]
right: [15, 15, 25, 40, 50, 55, 60, 70]
