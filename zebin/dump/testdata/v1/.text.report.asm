L0:
(W)     mov (8|M0)               r127.0<1>:ud  0x0:ud                             
(W)     and (1|M0)               r127.2<1>:ud  r0.0<0;1,0>:ud    0xFFFFFFC0:ud             
(W)     add (1|M0)               r127.2<1>:ud  r127.2<0;1,0>:ud  0x0:ud              {I@1} // @reloc 44 __INTEL_PATCH_CROSS_THREAD_OFFSET_OFF_R0
// @offset 48 start of _entry
(W)     mov (8|M0)               r2.0<1>:ud    r0.0<1;1,0>:ud                  
(W)     or (1|M0)                cr0.0<1>:ud   cr0.0<0;1,0>:ud   0x4C0:uw              {A@1}
(W)     mov (1|M0)               r3.0<1>:ud    0x6E10CA2E:ud                              {A@1} // @reloc 92 counter
(W)     mov (1|M0)               r3.1<1>:ud    0x6E10CA2E:ud                              // @reloc 108 counter
(W)     mov (16|M0)              r15.0<1>:d    0:w                              
(W)     mov (16|M0)              r17.0<1>:d    0:w                              
        mov (16|M0)              r15.0<1>:d    16:w                              
        mov (16|M16)             r17.0<1>:d    16:w                              
(W)     mov (2|M0)               r5.0<1>:f     r3.0<1;1,0>:f                    {Compacted,A@5}
(W)     add (8|M0)               r15.1<2>:d    r15.0<2;1,0>:d    r15.1<2;1,0>:d   {I@2}
(W)     add (8|M0)               r17.1<2>:d    r17.0<2;1,0>:d    r17.1<2;1,0>:d   {I@2}
        sync.nop                             null                             {Compacted,F@1}
(W)     send.ugm (1|M0)          r4       r5      null:0  0x0            0x02188580           {$0} // wr:1+0, rd:1; load.ugm.d32x1t.a64.ca.ca
(W)     add (4|M0)               r15.2<4>:d    r15.2<4;1,0>:d    r15.1<4;1,0>:d   {I@2}
(W)     add (4|M0)               r17.2<4>:d    r17.2<4;1,0>:d    r17.1<4;1,0>:d   {I@2}
(W)     add (4|M0)               r15.3<4>:d    r15.3<4;1,0>:d    r15.1<4;1,0>:d   {I@2}
(W)     add (4|M0)               r17.3<4>:d    r17.3<4;1,0>:d    r17.1<4;1,0>:d   {I@2}
(W)     add (4|M0)               r15.4<1>:d    r15.3<0;1,0>:d    r15.4<1;1,0>:d   {I@2}
(W)     add (4|M0)               r16.4<1>:d    r16.3<0;1,0>:d    r16.4<1;1,0>:d  
(W)     add (4|M0)               r17.4<1>:d    r17.3<0;1,0>:d    r17.4<1;1,0>:d   {I@3}
(W)     add (4|M0)               r18.4<1>:d    r18.3<0;1,0>:d    r18.4<1;1,0>:d  
(W)     add (8|M0)               r16.0<1>:d    r15.7<0;1,0>:d    r16.0<1;1,0>:d   {Compacted,I@3}
(W)     add (8|M0)               r18.0<1>:d    r17.7<0;1,0>:d    r18.0<1;1,0>:d   {Compacted,I@2}
(W)     mov (2|M0)               r12.0<1>:f    r1.0<1;1,0>:f                    {Compacted}
(W)     add (16|M0)              r17.0<1>:d    r16.7<0;1,0>:d    r17.0<1;1,0>:d   {Compacted,I@1}
(W)     add (1|M0)               r6.0<1>:d     r4.0<0;1,0>:d     1:w               {Compacted,$0.dst}
(W)     mov (1|M0)               r14.0<1>:d    r18.7<0;1,0>:d                   {I@2}
(W)     send.ugm (1|M0)          null     r5      r6:1    0x0            0x020E8584           {A@2,$1} // wr:1+1, rd:0; store.ugm.d32x1t.a64.wb.wb
(W)     send.ugm (1|M0)          r11      r12     r14:1   0x0            0x0410058C           {A@1,$2} // wr:2+1, rd:1; atomic_iadd.ugm.d32.a64
(W)     mov (1|M0)               r3.2<1>:ud    0x6E10CA2E:ud                              // @reloc 468 .str
(W)     mov (1|M0)               r3.3<1>:ud    0x6E10CA2E:ud                              // @reloc 484 .str
(W)     add (16|M0)              r15.0<1>:d    r15.0<1;1,0>:d    r11.0<0;1,0>:ud  {$2.dst}
        add (16|M0)              r7.0<1>:d     r15.0<1;1,0>:d    -16:w               {Compacted,I@1}
(W)     add (16|M0)              r17.0<1>:d    r17.0<1;1,0>:d    r11.0<0;1,0>:ud 
        addc (8|M0)              r23.0<1>:ud   r1.0<0;1,0>:ud    r7.0<1;1,0>:ud   {AccWrEn,Compacted,I@2}
        add (16|M0)              r19.0<1>:d    r15.0<1;1,0>:d    0:w               {Compacted}
        add (16|M16)             r9.0<1>:d     r17.0<1;1,0>:d    -16:w               {Compacted,I@3}
        add (16|M16)             r21.0<1>:d    r17.0<1;1,0>:d    0:w               {Compacted}
        add (8|M0)               r27.0<1>:ud   acc0.0<1;1,0>:ud  r1.1<0;1,0>:ud  
        addc (8|M8)              r24.0<1>:ud   r1.0<0;1,0>:ud    r8.0<1;1,0>:ud   {AccWrEn}
        cmp (16|M0)   (lt)f1.0   null<1>:d     r19.0<1;1,0>:ud   0x400001:ud              {I@5}
        cmp (16|M16)  (lt)f1.0   null<1>:d     r21.0<1;1,0>:ud   0x400001:ud              {I@4}
        add (8|M8)               r28.0<1>:ud   acc0.0<1;1,0>:ud  r1.1<0;1,0>:ud  
        addc (8|M16)             r25.0<1>:ud   r1.0<0;1,0>:ud    r9.0<1;1,0>:ud   {AccWrEn}
        add (8|M16)              r29.0<1>:ud   acc0.0<1;1,0>:ud  r1.1<0;1,0>:ud  
        addc (8|M24)             r26.0<1>:ud   r1.0<0;1,0>:ud    r10.0<1;1,0>:ud  {AccWrEn}
        add (8|M24)              r30.0<1>:ud   acc0.0<1;1,0>:ud  r1.1<0;1,0>:ud  
(f1.0)  goto (32|M0)                         L976                  L976                
L720:
        cmp (16|M0)   (lt)f0.0   null<1>:d     r7.0<1;1,0>:ud    0x3FFFFD:ud             
        cmp (16|M16)  (lt)f0.0   null<1>:d     r9.0<1;1,0>:ud    0x3FFFFD:ud             
(~f0.0) goto (32|M0)                         L976                  L1360                
L768:
        mov (8|M0)               r31.0<2>:d    r23.0<1;1,0>:d                  
        mov (8|M8)               r33.0<2>:d    r24.0<1;1,0>:d                  
        mov (8|M16)              r35.0<2>:d    r25.0<1;1,0>:d                   {I@7}
        mov (8|M24)              r37.0<2>:d    r26.0<1;1,0>:d                   {I@7}
        mov (16|M0)              r39.0<1>:d    -1:w                              
        mov (16|M16)             r41.0<1>:d    -1:w                              
        mov (8|M0)               r31.1<2>:d    r27.0<1;1,0>:d                  
        mov (8|M8)               r33.1<2>:d    r28.0<1;1,0>:d                  
        mov (8|M16)              r35.1<2>:d    r29.0<1;1,0>:d                  
        mov (8|M24)              r37.1<2>:d    r30.0<1;1,0>:d                  
        send.ugm (16|M0)         null     r31     r39:2   0x0            0x080E0584           {A@3,$3} // wr:4+2, rd:0; store.ugm.d32.a64.wb.wb
        send.ugm (16|M16)        null     r35     r41:2   0x0            0x080E0584           {A@1,$4} // wr:4+2, rd:0; store.ugm.d32.a64.wb.wb
        goto (32|M0)                         L976                  L1360                
L976:
        join (32|M0)                         L1360                                
L992:
(W)     mov (2|M0)               r3.4<1>:ud    r3.2<1;1,0>:ud                  
(W)     mov (1|M0)               r4.3<1>:d     3:w                              
(W)     mov (1|M0)               r4.1<1>:d     r3.4<0;1,0>:d                    {I@2}
(W)     mov (1|M0)               r4.2<1>:d     r3.5<0;1,0>:d                   
        mov (8|M0)               r43.0<2>:d    r23.0<1;1,0>:d                  
(W)     mov (1|M0)               r4.4<1>:d     r4.0<0;1,0>:d                   
        mov (8|M8)               r45.0<2>:d    r24.0<1;1,0>:d                  
        mov (8|M16)              r47.0<2>:d    r25.0<1;1,0>:d                  
        mov (8|M24)              r49.0<2>:d    r26.0<1;1,0>:d                  
        mov (8|M0)               r43.1<2>:d    r27.0<1;1,0>:d                  
        mov (16|M0)              r51.0<1>:d    r4.1<0;1,0>:d                    {I@7}
        mov (16|M0)              r53.0<1>:d    r4.2<0;1,0>:d                    {I@7}
        mov (16|M0)              r55.0<1>:d    r4.3<0;1,0>:d                   
        mov (16|M16)             r59.0<1>:d    r4.1<0;1,0>:d                   
        mov (16|M16)             r61.0<1>:d    r4.2<0;1,0>:d                   
        mov (16|M16)             r63.0<1>:d    r4.3<0;1,0>:d                   
        mov (8|M8)               r45.1<2>:d    r28.0<1;1,0>:d                  
        mov (16|M0)              r57.0<1>:d    r4.4<0;1,0>:d                   
        mov (16|M16)             r65.0<1>:d    r4.4<0;1,0>:d                   
        mov (8|M16)              r47.1<2>:d    r29.0<1;1,0>:d                  
        mov (8|M24)              r49.1<2>:d    r30.0<1;1,0>:d                  
        send.ugm (16|M0)         null     r43     r51:8   0x0            0x080E3584           {A@4,$5} // wr:4+8, rd:0; store.ugm.d32x4.a64.wb.wb
        send.ugm (16|M16)        null     r47     r59:8   0x0            0x080E3584           {A@1,$6} // wr:4+8, rd:0; store.ugm.d32x4.a64.wb.wb
L1360:
        join (32|M0)                         L1376                                
L1376:
(W)     mov (8|M0)               r127.0<1>:f   r2.0<1;1,0>:f                    {Compacted}
(W)     send.gtwy (1|M0)         null     r127    null:0  0x0            0x02000010           {EOT,A@1} // wr:1+0, rd:0; end of thread
L1400:
        nop                    
(W)     mov (16|M0)              null<1>:ud    0x6CC996F3:ud                             
(W)     mov (16|M0)              null<1>:ud    0x66E04FCB:ud                             
(W)     mov (16|M0)              null<1>:ud    0x0:ud                             
(W)     mov (16|M0)              null<1>:ud    0x2:ud                             
// @offset 1480 end of report
        illegal                
        illegal                
        illegal                
        illegal                
        illegal                
        illegal                
        illegal                
        illegal                
        illegal                
        illegal                
        illegal                
