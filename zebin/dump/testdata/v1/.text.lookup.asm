L0:
(W)     mov (8|M0)               r127.0<1>:ud  0x0:ud                             
(W)     and (1|M0)               r127.2<1>:ud  r0.0<0;1,0>:ud    0xFFFFFFC0:ud             
(W)     and (1|M0)               r127.0<1>:uw  r0.4<0;1,0>:uw    0xFF:uw             
(W)     add (1|M0)               r127.2<1>:ud  r127.2<0;1,0>:ud  0x20:ud              {I@2}
(W)     add (1|M0)               r127.2<1>:ud  r127.2<0;1,0>:ud  0x0:ud              {I@1} // @reloc 76 __INTEL_PATCH_CROSS_THREAD_OFFSET_OFF_R0
(W)     mad (1|M0)               r127.2<1>:ud  r127.2<0;0>:ud    r127.0<0;0>:uw    0xC0:uw              {I@1}
(W)     mov (8|M0)               r7.0<1>:ud    r1.0<1;1,0>:ud                  
(W)     send.dc0 (8|M0)          r1       r127    null:0  0x0            0x024844FD           {A@1,$0} // wr:1h+0, rd:4; oword aligned block read x8
(W)     add (1|M0)               r127.2<1>:ud  r127.2<0;1,0>:ud  0x80:uw              {$0.src}
(W)     send.dc0 (8|M0)          r5       r127    null:0  0x0            0x022843FD           {A@1,$1} // wr:1h+0, rd:2; oword aligned block read x4
        nop                    
        nop                    
// @offset 192 offset_to_skip_per_thread_data_load
(W)     mov (8|M0)               r127.0<1>:ud  0x0:ud                              {$1.src}
(W)     and (1|M0)               r127.2<1>:ud  r0.0<0;1,0>:ud    0xFFFFFFC0:ud             
(W)     add (1|M0)               r127.2<1>:ud  r127.2<0;1,0>:ud  0x0:ud              {I@1} // @reloc 236 __INTEL_PATCH_CROSS_THREAD_OFFSET_OFF_R0
(W)     send.dc0 (8|M0)          r8       r127    null:0  0x0            0x021842FD           {A@1,$2} // wr:1h+0, rd:1; oword aligned block read x2
// @offset 256 start of _entry
(W)     mov (8|M0)               r3.0<1>:ud    r0.0<1;1,0>:ud                   {$0.dst}
(W)     or (1|M0)                cr0.0<1>:ud   cr0.0<0;1,0>:ud   0x4C0:uw              {A@1}
(W)     mul (1|M0)               acc0.0<1>:d   r7.3<0;1,0>:d     r3.2<0;1,0>:uw   {A@1}
(W)     mach (1|M0)              r5.0<1>:d     r7.3<0;1,0>:d     r3.1<0;1,0>:d    {$1.dst}
        sync.nop                             null                             {Compacted,$2.dst}
(W)     mov (1|M0)               a0.0<1>:ud    r8.0<0;1,0>:d                    {A@1}
        add3 (16|M0)             r9.0<1>:d     r5.0<0;0>:d       r1.0<1;0>:uw      r7.0<0>:d        {I@2}
        shl (16|M0)              r13.0<1>:d    r9.0<1;1,0>:d     2:w               {Compacted,I@1}
        send.ugm (16|M0)         r17      r13     null:0  a0.0        0x24280500           {ExBSO,A@1,$3} // wr:2+0, rd:2; load.ugm.d32.a32.ca.ca.bss[a0.0]
        add3 (16|M16)            r11.0<1>:d    r5.0<0;0>:d       r2.0<1;0>:uw      r7.0<0>:d       
        shl (16|M16)             r15.0<1>:d    r11.0<1;1,0>:d    2:w               {Compacted,I@1}
        send.ugm (16|M16)        r19      r15     null:0  a0.0        0x24280500           {ExBSO,A@1,$4} // wr:2+0, rd:2; load.ugm.d32.a32.ca.ca.bss[a0.0]
(W)     mov (1|M0)               r4.0<1>:ud    0x6E10CA2E:ud                              // @reloc 436 primes
(W)     mov (1|M0)               r4.1<1>:ud    0x6E10CA2E:ud                              // @reloc 452 primes
(W)     mov (1|M0)               r4.4<1>:ud    0x6E10CA2E:ud                              // @reloc 468 cursor
        shl (16|M0)              r21.0<1>:d    r17.0<1;1,0>:d    2:w               {Compacted,$3.dst}
(W)     mov (1|M0)               r4.5<1>:ud    0x6E10CA2E:ud                              // @reloc 492 cursor
(W)     mov (2|M0)               r5.2<1>:ud    r4.0<1;1,0>:ud                   {I@4}
        and (16|M0)              r25.0<1>:d    r21.0<1;1,0>:d    28:w               {Compacted,I@3}
(W)     mov (2|M0)               r51.0<1>:ud   r4.4<1;1,0>:ud                   {I@3}
        shl (16|M16)             r23.0<1>:d    r19.0<1;1,0>:d    2:w               {Compacted,$4.dst}
        addc (8|M0)              r29.0<1>:ud   r25.0<1;1,0>:ud   r5.2<0;1,0>:ud   {AccWrEn,Compacted,I@3}
(W)     send.ugm (1|M0)          r50      r51     null:0  0x0            0x02188780           {A@3,$5} // wr:1+0, rd:1; load.ugm.d64x1t.a64.ca.ca
        and (16|M16)             r27.0<1>:d    r23.0<1;1,0>:d    28:w               {Compacted,I@2}
        mov (8|M0)               r6.0<1>:ud    acc0.0<1;1,0>:ud                 {Compacted}
        addc (8|M8)              r30.0<1>:ud   r26.0<1;1,0>:ud   r5.2<0;1,0>:ud   {AccWrEn}
(W)     mov (1|M0)               r4.2<1>:ud    0x6E10CA2E:ud                              // @reloc 612 counter
        mov (8|M8)               r33.0<1>:ud   acc0.0<1;1,0>:ud                 {Compacted}
        addc (8|M16)             r31.0<1>:ud   r27.0<1;1,0>:ud   r5.2<0;1,0>:ud   {AccWrEn,I@5}
(W)     mov (1|M0)               r4.3<1>:ud    0x6E10CA2E:ud                              // @reloc 652 counter
        mov (8|M16)              r34.0<1>:ud   acc0.0<1;1,0>:ud                 {Compacted}
        addc (8|M24)             r32.0<1>:ud   r28.0<1;1,0>:ud   r5.2<0;1,0>:ud   {AccWrEn}
(W)     mov (1|M0)               r5.2<1>:hf    0.0:hf                             
        mov (8|M24)              r35.0<1>:ud   acc0.0<1;1,0>:ud                 {Compacted}
(W)     mov (1|M0)               r4.6<1>:ud    0x6E10CA2E:ud                              // @reloc 716 history
(W)     mov (1|M0)               r4.7<1>:ud    0x6E10CA2E:ud                              // @reloc 732 history
(W)     mov (2|M0)               r49.0<1>:ud   r4.2<1;1,0>:ud                   {I@6}
        add3 (8|M0)              r36.1<2>:ud   r6.0<1;0>:ud      r5.2<0;0>:uw      r5.3<0>:ud       {F@1}
        add3 (8|M8)              r38.1<2>:ud   r33.0<1;0>:ud     r5.2<0;0>:uw      r5.3<0>:ud      
        add3 (8|M16)             r40.1<2>:ud   r34.0<1;0>:ud     r5.2<0;0>:uw      r5.3<0>:ud       {I@7}
        add3 (8|M24)             r42.1<2>:ud   r35.0<1;0>:ud     r5.2<0;0>:uw      r5.3<0>:ud       {I@7}
        mov (8|M0)               r36.0<2>:d    r29.0<1;1,0>:d                  
        mov (8|M8)               r38.0<2>:d    r30.0<1;1,0>:d                  
        mov (8|M16)              r40.0<2>:d    r31.0<1;1,0>:d                  
        mov (8|M24)              r42.0<2>:d    r32.0<1;1,0>:d                  
        and (16|M0)              r57.0<1>:d    r13.0<1;1,0>:d    252:w               {Compacted}
(W)     mov (2|M0)               r5.4<1>:ud    r4.6<1;1,0>:ud                   {I@7}
(W)     send.ugm (1|M0)          r52      r50     null:0  0x0            0x02188580           {$5} // wr:1+0, rd:1; load.ugm.d32x1t.a64.ca.ca
(W)     send.ugm (1|M0)          r48      r49     null:0  0x0            0x02188580           {A@7,$6} // wr:1+0, rd:1; load.ugm.d32x1t.a64.ca.ca
        send.ugm (16|M0)         r44      r36     null:0  0x0            0x08280580           {A@5,$7} // wr:4+0, rd:2; load.ugm.d32.a64.ca.ca
        send.ugm (16|M16)        r46      r40     null:0  0x0            0x08280580           {A@3,$8} // wr:4+0, rd:2; load.ugm.d32.a64.ca.ca
        addc (8|M0)              r61.0<1>:ud   r57.0<1;1,0>:ud   r5.4<0;1,0>:ud   {AccWrEn,Compacted,I@1}
        and (16|M16)             r59.0<1>:d    r15.0<1;1,0>:d    252:w               {Compacted}
        mov (8|M0)               r65.0<1>:ud   acc0.0<1;1,0>:ud                 {Compacted}
        addc (8|M8)              r62.0<1>:ud   r58.0<1;1,0>:ud   r5.4<0;1,0>:ud   {AccWrEn}
        add3 (8|M0)              r69.1<2>:ud   r65.0<1;0>:ud     r5.2<0;0>:uw      r5.5<0>:ud       {I@2}
        mov (8|M8)               r66.0<1>:ud   acc0.0<1;1,0>:ud                 {Compacted}
        addc (8|M16)             r63.0<1>:ud   r59.0<1;1,0>:ud   r5.4<0;1,0>:ud   {AccWrEn}
        mov (8|M0)               r69.0<2>:d    r61.0<1;1,0>:d                  
        mov (8|M16)              r67.0<1>:ud   acc0.0<1;1,0>:ud                 {Compacted}
        addc (8|M24)             r64.0<1>:ud   r60.0<1;1,0>:ud   r5.4<0;1,0>:ud   {AccWrEn}
        sync.allwr                           ($6,$7)                
        add3 (16|M0)             r53.0<1>:d    r44.0<1;0>:d      r48.0<0;0>:d      r52.0<0>:d       {$5.dst}
        mov (8|M24)              r68.0<1>:ud   acc0.0<1;1,0>:ud                 {Compacted}
        add3 (8|M8)              r71.1<2>:ud   r66.0<1;0>:ud     r5.2<0;0>:uw      r5.5<0>:ud       {I@7}
        add3 (16|M16)            r55.0<1>:d    r46.0<1;0>:d      r48.0<0;0>:d      r52.0<0>:d       {$8.dst}
        add3 (8|M16)             r73.1<2>:ud   r67.0<1;0>:ud     r5.2<0;0>:uw      r5.5<0>:ud       {I@6}
        add3 (8|M24)             r75.1<2>:ud   r68.0<1;0>:ud     r5.2<0;0>:uw      r5.5<0>:ud       {I@4}
        mov (8|M8)               r71.0<2>:d    r62.0<1;1,0>:d                  
        mov (8|M16)              r73.0<2>:d    r63.0<1;1,0>:d                  
        mov (8|M24)              r75.0<2>:d    r64.0<1;1,0>:d                  
(W)     mov (8|M0)               r127.0<1>:f   r3.0<1;1,0>:f                    {Compacted}
        send.ugm (16|M0)         null     r13     r53:2   a0.0        0x240E0504           {ExBSO,$9} // wr:2+2, rd:0; store.ugm.d32.a32.wb.wb.bss[a0.0]
        send.ugm (16|M16)        null     r15     r55:2   a0.0        0x240E0504           {ExBSO,A@6,$10} // wr:2+2, rd:0; store.ugm.d32.a32.wb.wb.bss[a0.0]
        send.ugm (16|M0)         null     r69     r53:2   0x0            0x080E0584           {A@3,$11} // wr:4+2, rd:0; store.ugm.d32.a64.wb.wb
        send.ugm (16|M16)        null     r73     r55:2   0x0            0x080E0584           {A@1,$12} // wr:4+2, rd:0; store.ugm.d32.a64.wb.wb
(W)     send.gtwy (1|M0)         null     r127    null:0  0x0            0x02000010           {EOT,A@1} // wr:1+0, rd:0; end of thread
L1328:
        nop                    
(W)     mov (16|M0)              null<1>:ud    0x6CC996F3:ud                             
(W)     mov (16|M0)              null<1>:ud    0x66E04FCB:ud                             
(W)     mov (16|M0)              null<1>:ud    0x0:ud                             
(W)     mov (16|M0)              null<1>:ud    0x1:ud                             
// @offset 1408 end of lookup
        illegal                
        illegal                
        illegal                
        illegal                
        illegal                
        illegal                
        illegal                
        illegal                
