# Guards for users who have no PESQ licence. docs/performance.md#guards has the evidence.
guards: [stoi, fwsegsnr]
