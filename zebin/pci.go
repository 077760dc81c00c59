package zebin

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// pciIDs has its numbers from the device_ids_configs headers of Intel's compute
// runtime; those of Gen8 to Gen11 are from its releases of 2022.
var pciIDs = [...]struct{ device, ids string }{
	{"bdw", "1602 1606 160a 160d 160e 1612 1616 161a 161d 161e 1622 1626 162a 162b 162d 162e"},
	{"skl", "1902 1906 190a 190b 190e 1912 1913 1915 1916 1917 191a 191b 191d 191e 1921 1923 1926 1927 192a 192b 192d 1932 193a 193b 193d 9905"},
	{"kbl", "5902 5906 5908 590a 590b 590e 5912 5913 5915 5916 5917 591a 591b 591d 591e 5921 5923 5926 5927 592a 592b 5932 593a 593b 593d"},
	{"cfl", "3e90 3e91 3e92 3e93 3e94 3e95 3e96 3e98 3e99 3e9a 3e9b 3ea5 3ea6 3ea7 3ea8 3ea9 9ba0 9bab 9bc0"},
	{"apl", "0a84 1a84 1a85 5a84 5a85 9906 9907 9908"},
	{"glk", "3184 3185"},
	{"whl", "3ea0 3ea1 3ea2 3ea3 3ea4"},
	{"aml", "591c"},
	{"cml", "9b21 9b41 9ba2 9ba4 9ba5 9ba8 9baa 9bac 9bc2 9bc4 9bc5 9bc6 9bc8 9bca 9bcb 9bcc 9be6 9bf6"},
	{"icllp", "8a50 8a51 8a52 8a56 8a58 8a5a 8a5c ff05"},
	{"lkf", "9840"},
	{"ehl", "4500 4541 4551 4555 4571 4e51 4e55 4e61 4e71"},
	{"xe-hp-sdv", "0201 0202 0203 0204 0205 0206 0207 0208 0209 020a 020b 020c 020d 020e 020f 0210"},
	{"tgllp", "9a40 9a49 9a59 9a60 9a68 9a70 9a78"},
	{"rkl", "4c80 4c8a 4c8b 4c8c 4c90 4c9a"},
	{"adl-s", "4680 4682 4688 468a 468b 4690 4692 4693 a780 a781 a782 a783 a788 a789 a78a a78b"},
	{"adl-p", "4626 4628 462a 46a0 46a1 46a3 46a6 46a8 46aa 46b0 46b1 46b3 46c0 46c1 46c3 a720 a721 a7a0 a7a1 a7a8 a7a9 a7aa a7ab a7ac a7ad"},
	{"adl-n", "46d0 46d1 46d2 46d3 46d4"},
	{"dg1", "4905 4906 4907 4908 4909"},
	{"acm-g10", "4f80 4f81 4f82 4f83 4f84 5690 5691 5692 56a0 56a1 56a2 56af 56be 56bf 56c0 56c2"},
	{"acm-g11", "4f87 4f88 5693 5694 5695 56a5 56a6 56b0 56b1 56ba 56bb 56bc 56bd 56c1"},
	{"acm-g12", "4f85 4f86 5696 5697 56a3 56a4 56b2 56b3"},
	{"pvc", "0b69 0b6e 0bd0 0bd5 0bd6 0bd7 0bd8 0bd9 0bda 0bdb"},
	{"pvc-vg", "0bd4"},
	{"mtl-u", "7d40 7d41 7d45 7d67"},
	{"mtl-h", "7d55 7dd5"},
	{"arl-h", "7d51 7dd1"},
	{"bmg-g21", "e202 e209 e20b e20c e20d e210 e211 e212 e215 e216"},
	{"bmg-g31", "e220 e221 e222 e223"},
	{"lnl-m", "6420 64a0 64b0"},
	{"ptl-h", "b080 b081 b082 b083 b084 b085 b086 b087 b08f b0a0 b0b0"},
	{"ptl-u", "b090"},
	{"wcl", "fd80 fd81"},
	{"nvl-s", "d740 d743 d744"},
	{"nvl-u", "d741 d742 d745"},
	{"nvl-p", "d74a d74b d750 d751 d752 d753 d754 d755 d756 d757 d75f"},
	{"cri", "674c 674d 674e 674f 6750"},
}

// nameOfPCI returns the name of the device with an ID such as "0x56a0". Any other
// text comes back as it is.
func nameOfPCI(text string) string {
	digits, isHex := strings.CutPrefix(text, "0x")
	if id, err := strconv.ParseUint(digits, 16, 16); isHex && err == nil {
		for _, row := range pciIDs {
			if slices.Contains(strings.Fields(row.ids), fmt.Sprintf("%04x", id)) {
				return row.device
			}
		}
	}
	return text
}
