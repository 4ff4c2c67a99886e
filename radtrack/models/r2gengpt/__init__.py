"""The .pth files of R2GenGPT and of the models built on its code: MambaXray-VL, EMRRG and R2GenCSR."""
